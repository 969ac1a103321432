"""Makes a container in the Azurite that services.sh has started: azure_container.py NAME"""

import base64
import email.utils
import hmac
import os
import sys
import urllib.request


def create(name: str) -> None:
    account_url = os.environ["CULVERT_E2E_AZURE"]
    account = account_url.rsplit("/", 1)[1]
    headers = {"x-ms-date": email.utils.formatdate(usegmt=True), "x-ms-version": "2023-11-03"}
    # Shared Key signing: the verb, eleven standard headers that are all empty here, then the rest.
    signed = ["PUT", *[""] * 11, *(f"{key}:{value}" for key, value in headers.items())]
    signed += [f"/{account}/{account}/{name}", "restype:container"]
    key = base64.b64decode(os.environ["CULVERT_E2E_AZURE_KEY"])
    signature = base64.b64encode(hmac.digest(key, "\n".join(signed).encode(), "sha256")).decode()
    headers["Authorization"] = f"SharedKey {account}:{signature}"
    request = urllib.request.Request(f"{account_url}/{name}?restype=container", headers=headers, method="PUT")
    urllib.request.urlopen(request).close()


if __name__ == "__main__":
    create(sys.argv[1])
