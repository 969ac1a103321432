//! Kafka credentials that a service hands out.

use std::time::Duration;

use culvert_crds::{AwsSecret, OAuth, VaultSecret};
use culvert_plan::SecretValues;
use serde_json::Value;

use crate::vault::{VAULT, Vault};
use crate::{KeyError, aws, http};

/// Of a token whose endpoint does not say.
const ASSUMED_LIFETIME: u64 = 300;

/// The user's name and password.
fn pair(service: &'static str, name: &str, secret: &Value) -> Result<(String, String), KeyError> {
    let [user, password] = ["username", "password"].map(|field| secret[field].as_str().map(str::to_owned));
    let cause = "it needs the fields `username` and `password`".to_owned();
    user.zip(password).ok_or(KeyError::Service {
        service,
        action: format!("give a login from `{name}`"),
        cause,
    })
}

pub async fn from_vault(spec: &VaultSecret, secrets: &SecretValues) -> Result<(String, String), KeyError> {
    let vault = Vault::log_in(spec.server(), secrets).await?;
    let reply = vault.call(&format!("read `{}`", spec.path), &spec.path, None).await?;
    // Version 2 of the engine has a level more.
    pair(
        VAULT,
        &spec.path,
        Some(&reply["data"]["data"]).filter(|it| it.is_object()).unwrap_or(&reply["data"]),
    )
}

pub async fn from_aws(spec: &AwsSecret, secrets: &SecretValues) -> Result<(String, String), KeyError> {
    pair(
        aws::SECRETS_MANAGER,
        &spec.secret_id,
        &serde_json::from_str(&aws::secret(spec, secrets).await?).unwrap_or_default(),
    )
}

/// An access token, and how long it lasts.
pub async fn token(spec: &OAuth, secrets: &SecretValues) -> Result<(String, Duration), KeyError> {
    let failed = |cause| KeyError::Service {
        service: "The token endpoint",
        action: format!("give `{}` a token", spec.client_id),
        cause,
    };
    let mut form = vec![("grant_type", "client_credentials")];
    form.extend(spec.scope.as_deref().map(|scope| ("scope", scope)));
    let request = http::client(&spec.ca, secrets)?.map_err(failed)?.post(&spec.token_endpoint).form(&form);
    let reply =
        http::json(request.basic_auth(&spec.client_id, Some(secrets.text(&spec.client_secret)?)), "/error")
            .await
            .map_err(failed)?;
    let token =
        reply["access_token"].as_str().ok_or_else(|| failed("its reply has no access_token".to_owned()))?;
    let lifetime = reply["expires_in"].as_u64().or_else(|| reply["expires_in"].as_str()?.parse().ok());
    Ok((token.to_owned(), Duration::from_secs(lifetime.unwrap_or(ASSUMED_LIFETIME).clamp(10, 86_400))))
}
