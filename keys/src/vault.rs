//! Vault's transit and KV engines.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use culvert_crds::{VaultKey, VaultServer};
use culvert_plan::SecretValues;
use culvert_plan::protocol::{MOUNT_ROOT, TOKEN_FILE, VAULT_DIR};
use futures::FutureExt;
use reqwest::{Client, Method};
use serde_json::{Value, json};
use zeroize::Zeroizing;

use crate::service::{Context, Reply, Wrapper, owner};
use crate::{KeyError, http};

pub(crate) const VAULT: &str = "Vault";

fn failed(action: &str) -> impl Fn(String) -> KeyError {
    move |cause| KeyError::Service { service: VAULT, action: action.to_owned(), cause }
}

pub(crate) struct Vault {
    client: Client,
    address: String,
    namespace: Option<String>,
    token: Option<Zeroizing<String>>,
}

impl Vault {
    pub async fn log_in(server: VaultServer<'_>, secrets: &SecretValues) -> Result<Vault, KeyError> {
        let token = server.token.as_ref().map(|token| secrets.text(token)).transpose()?;
        let mut vault = Vault {
            client: http::client(server.ca, secrets)?.map_err(failed("be reached"))?,
            address: server.address.trim_end_matches('/').to_owned(),
            namespace: server.namespace.clone(),
            token: token.map(|token| token.to_owned().into()),
        };
        if let Some(login) = server.kubernetes {
            let action = &format!("log the pod in as `{}`", login.role);
            let jwt = std::fs::read_to_string(format!("{MOUNT_ROOT}/{VAULT_DIR}/{TOKEN_FILE}"));
            let jwt =
                jwt.map_err(|_| failed(action)("this is no worker's pod; use `token` here".to_owned()))?;
            let path = format!("auth/{}/login", login.mount.as_deref().unwrap_or("kubernetes"));
            let reply = vault.call(action, &path, Some(json!({"role": login.role, "jwt": jwt}))).await?;
            vault.token = reply["auth"]["client_token"].as_str().map(|token| token.to_owned().into());
        }
        Ok(vault)
    }

    /// With a body it writes, and without one it reads.
    pub async fn call(&self, action: &str, path: &str, body: Option<Value>) -> Result<Value, KeyError> {
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let mut request = self.client.request(method, format!("{}/v1/{path}", self.address));
        for (name, value) in
            [("X-Vault-Token", self.token.as_deref()), ("X-Vault-Namespace", self.namespace.as_ref())]
        {
            request = value.into_iter().fold(request, |request, value| request.header(name, value));
        }
        http::json(body.iter().fold(request, |request, body| request.json(body)), "/errors/0")
            .await
            .map_err(failed(action))
    }
}

pub(crate) struct Transit {
    vault: Vault,
    mount: String,
    key: String,
}

impl Transit {
    pub async fn new(spec: &VaultKey, secrets: &SecretValues) -> Result<Transit, KeyError> {
        let (mount, key) = (spec.mount.as_deref().unwrap_or("transit").to_owned(), spec.key.clone());
        Ok(Transit { vault: Vault::log_in(spec.server(), secrets).await?, mount, key })
    }

    async fn transform(
        &self,
        verb: &str,
        [from, to]: [&str; 2],
        text: &str,
        context: &Context,
    ) -> Result<String, KeyError> {
        let body = json!({from: text, "associated_data": BASE64_STANDARD.encode(owner(context))});
        let (action, path) = (
            format!("{verb} the data key under `{}`", self.key),
            format!("{}/{verb}/{}", self.mount, self.key),
        );
        let reply = self.vault.call(&action, &path, Some(body)).await?;
        reply["data"][to].as_str().map(str::to_owned).ok_or(KeyError::Damaged)
    }
}

impl Wrapper for Transit {
    fn name(&self) -> &'static str {
        "vault"
    }

    fn wrap<'a>(&'a self, plain: &'a [u8], context: &'a Context) -> Reply<'a> {
        async move {
            Ok(self
                .transform("encrypt", ["plaintext", "ciphertext"], &BASE64_STANDARD.encode(plain), context)
                .await?
                .into())
        }
        .boxed()
    }

    fn unwrap<'a>(&'a self, wrapped: &'a [u8], context: &'a Context) -> Reply<'a> {
        async move {
            let plain = self
                .transform("decrypt", ["ciphertext", "plaintext"], &String::from_utf8_lossy(wrapped), context)
                .await?;
            BASE64_STANDARD.decode(plain).map_err(|_| KeyError::Damaged)
        }
        .boxed()
    }
}
