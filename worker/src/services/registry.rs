//! Confluent's Schema Registry API.

use std::collections::BTreeSet;

use culvert_crds::SchemaRegistry;
use culvert_keys::http;
use culvert_masking::schema::{Kind, Schema, SchemaId, Texts};
use culvert_plan::SecretValues;
use reqwest::{Client, StatusCode, Url};
use serde_json::{Value, json};

use crate::fault::Fault;

pub const UNAVAILABLE: &str = "SchemaUnavailable";
const CONTENT_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const MOST_REFERENCES: usize = 200;

pub(super) struct Registry<'a> {
    settings: &'a SchemaRegistry,
    secrets: SecretValues,
    client: Client,
}

fn unavailable(settings: &SchemaRegistry, cause: impl std::fmt::Display) -> Fault {
    Fault::passing(UNAVAILABLE, format!("the schema registry {}: {cause}", settings.url))
}

/// A schema as the registry takes and gives it.
pub(super) fn document(kind: Kind, text: &str) -> Value {
    json!({"schema": text, "schemaType": format!("{kind:?}").to_uppercase()})
}

/// `subject` in the context of a schema that the registry has given, unless it names one of its own.
pub(super) fn beside(document: &Value, subject: &str) -> String {
    let context = document["subject"].as_str().and_then(|own| own.strip_prefix(":.")?.split_once(':'));
    match context.filter(|_| !subject.starts_with(":.")) {
        Some((context, _)) => format!(":.{context}:{subject}"),
        None => subject.to_owned(),
    }
}

impl<'a> Registry<'a> {
    pub fn new(settings: &'a SchemaRegistry, secrets: SecretValues) -> Result<Registry<'a>, Fault> {
        let client = http::client(&settings.ca, &secrets)?.map_err(|cause| unavailable(settings, cause))?;
        Ok(Registry { settings, secrets, client })
    }

    pub fn fault(&self, cause: impl std::fmt::Display) -> Fault {
        unavailable(self.settings, cause)
    }

    async fn call(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        body: Option<&Value>,
    ) -> Result<(StatusCode, Value), Fault> {
        let (SchemaRegistry { url, username, password, token, .. }, secrets) = (self.settings, &self.secrets);
        let mut url = Url::parse(url).map_err(|error| self.fault(error))?;
        url.path_segments_mut().map_err(|()| self.fault("it has no path"))?.pop_if_empty().extend(path);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let mut request = match body {
            Some(body) => self.client.post(url).header("Content-Type", CONTENT_TYPE).body(body.to_string()),
            None => self.client.get(url),
        };
        if let Some((username, password)) = username.as_ref().zip(password.as_ref()) {
            request = request.basic_auth(username, Some(secrets.text(password)?));
        } else if let Some(token) = token {
            request = request.bearer_auth(secrets.text(token)?);
        }
        http::reply(request.header("Accept", CONTENT_TYPE)).await.map_err(|cause| self.fault(cause))
    }

    /// `None` if the registry itself, and not some proxy, says that there is none.
    pub async fn get(&self, path: &[&str]) -> Result<Option<Value>, Fault> {
        self.get_with(path, &[]).await
    }

    /// A number is unique only within a context, which the registry finds by the `subject`.
    pub async fn schema(&self, id: SchemaId, subject: &str) -> Result<Option<Value>, Fault> {
        match id {
            SchemaId::Number(id) => {
                self.get_with(&["schemas", "ids", &id.to_string()], &[("subject", subject)]).await
            }
            SchemaId::Guid(guid) => {
                let guid = [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&guid[group])).join("-");
                self.get(&["schemas", "guids", &guid]).await
            }
        }
    }

    async fn get_with(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Option<Value>, Fault> {
        match self.call(path, query, None).await? {
            (StatusCode::NOT_FOUND, json) if json["error_code"].is_number() => Ok(None),
            (status, _) if status.is_redirection() => Err(self.fault(status)),
            reply => http::accepted(reply, "/error_code").map(Some).map_err(|cause| self.fault(cause)),
        }
    }

    /// With all that it refers to. `None` if it is of another kind.
    pub async fn compile(&self, kind: Kind, document: &Value) -> Result<Option<Schema>, Fault> {
        let own = document["schema"].as_str().ok_or_else(|| self.fault("its answer has no schema"))?;
        let named = document["schemaType"].as_str().unwrap_or("AVRO");
        if !named.eq_ignore_ascii_case(&format!("{kind:?}")) {
            return Ok(None);
        } else if kind == Kind::Json {
            return Ok(Some(Schema::Json));
        }
        let mut references = Vec::new();
        self.follow(document, &mut BTreeSet::new(), &mut references).await?;
        let schema =
            tokio::task::block_in_place(|| Schema::parse(kind, Texts { own, references: &references }));
        schema
            .map(Some)
            .map_err(|problem| self.fault(format!("the record's schema cannot be used: {problem}")))
    }

    /// Each comes after those that it needs.
    async fn follow(
        &self,
        document: &Value,
        seen: &mut BTreeSet<String>,
        texts: &mut Vec<(String, String)>,
    ) -> Result<(), Fault> {
        for reference in document["references"].as_array().into_iter().flatten() {
            let [name, subject] =
                ["name", "subject"].map(|field| reference[field].as_str().unwrap_or_default());
            if seen.len() >= MOST_REFERENCES {
                return Err(self.fault(format!("a schema refers to more than {MOST_REFERENCES} others")));
            } else if seen.insert(name.to_owned()) {
                let version = Some(reference["version"].to_string())
                    .filter(|it| it != "-1")
                    .unwrap_or("latest".to_owned());
                let (subject, version) = (&beside(document, subject), version.trim_matches('"'));
                // A version that is deleted still serves the schemas that refer to it.
                let deleted = if version == "latest" { "false" } else { "true" };
                let found = self
                    .get_with(&["subjects", subject, "versions", version], &[("deleted", deleted)])
                    .await?;
                let found = found.ok_or_else(|| {
                    self.fault(format!("it lacks version {version} of `{subject}`, which a schema refers to"))
                })?;
                Box::pin(self.follow(&found, seen, texts)).await?;
                texts.push((name.to_owned(), found["schema"].as_str().unwrap_or_default().to_owned()));
            }
        }
        Ok(())
    }

    /// Gives its id, or the registry's refusal. One that is there already needs no right to write.
    pub async fn register(&self, subject: &str, document: &Value) -> Result<Result<u32, String>, Fault> {
        let mut reply = self.call(&["subjects", subject], &[], Some(document)).await?;
        if reply.0 == StatusCode::NOT_FOUND {
            reply = self.call(&["subjects", subject, "versions"], &[], Some(document)).await?;
        }
        let is_refusal = matches!(reply.0.as_u16(), 403 | 405 | 409 | 422);
        match http::accepted(reply, "/message")
            .map_err(|cause| format!("it does not take the schema under `{subject}`: {cause}"))
        {
            Ok(json) => json["id"]
                .as_u64()
                .and_then(|id| id.try_into().ok())
                .map(Ok)
                .ok_or_else(|| self.fault("its answer has no id")),
            Err(refusal) if is_refusal => Ok(Err(refusal)),
            Err(cause) => Err(self.fault(cause)),
        }
    }
}
