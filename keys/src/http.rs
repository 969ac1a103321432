//! JSON over HTTP, for Vault, token endpoints and schema registries.

use std::time::Duration;

use culvert_crds::SecretRef;
use culvert_plan::{SecretError, SecretValues};
use reqwest::{Certificate, Client, RequestBuilder, StatusCode};
use serde_json::Value;

const TIMEOUT: Duration = Duration::from_secs(15);
const LARGEST_REPLY_BYTES: usize = 1 << 20;

/// It follows no redirect, which could take a token anywhere.
pub fn client(ca: &Option<SecretRef>, secrets: &SecretValues) -> Result<Result<Client, String>, SecretError> {
    let mut builder = Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none());
    if let Some(ca) = ca {
        let bundle = Certificate::from_pem_bundle(secrets.certificates(ca)?.as_bytes());
        builder = builder
            .tls_certs_only(bundle.map_err(|_| SecretError::new(ca, "holds a broken PEM certificate"))?);
    }
    Ok(builder.build().map_err(|error| with_causes(&error)))
}

pub async fn reply(request: RequestBuilder) -> Result<(StatusCode, Value), String> {
    let (mut reply, mut body) = (request.send().await.map_err(|error| with_causes(&error))?, Vec::new());
    while let Some(chunk) = reply.chunk().await.map_err(|error| with_causes(&error))? {
        body.extend(chunk);
        if body.len() > LARGEST_REPLY_BYTES {
            return Err("the reply is larger than 1 MiB".to_owned());
        }
    }
    Ok((reply.status(), serde_json::from_slice(&body).unwrap_or_default()))
}

pub(crate) async fn json(request: RequestBuilder, error_pointer: &str) -> Result<Value, String> {
    accepted(reply(request).await?, error_pointer)
}

/// Of a refusal, only the status and the start of the value at `error_pointer` are kept.
pub fn accepted((status, json): (StatusCode, Value), error_pointer: &str) -> Result<Value, String> {
    if status.is_success() {
        return Ok(json);
    }
    let words = json.pointer(error_pointer).and_then(Value::as_str).unwrap_or_default().split_whitespace();
    Err(format!("{status} {:.200}", Vec::from_iter(words).join(" ")).trim_end().to_owned())
}

pub(crate) fn with_causes(error: &impl std::error::Error) -> String {
    std::iter::successors(error.source(), |cause| cause.source())
        .fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}
