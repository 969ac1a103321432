//! Each way to install, and each manifest that the docs show.

use std::process::Command;

use culvert_e2e::*;
use serde_json::{Value, json};

/// An object with one of these replaces the example's, which has made another choice.
const CHOICES: [&str; 2] = ["vault", "max"];

fn files(folder: &str, extension: &str) -> Vec<String> {
    let names = std::fs::read_dir(checkout().join(folder))
        .unwrap()
        .map(|it| it.unwrap().file_name().into_string().unwrap());
    names.filter(|name| name.ends_with(extension)).map(|name| format!("{folder}/{name}")).collect()
}

fn merge(into: &mut Value, part: &Value) {
    match part.as_object() {
        Some(fields) if into.is_object() && !CHOICES.iter().any(|it| fields.contains_key(*it)) => {
            fields.iter().for_each(|(name, value)| merge(&mut into[name], value));
        }
        _ => *into = part.clone(),
    }
}

/// A block is whole, or its first line says what it is a part of: `# In spec of the StreamJob in examples/spend.yaml`.
fn whole(block: &str) -> Manifest {
    let part = Manifest::parse(block.as_bytes());
    let Some((place, file)) =
        block.lines().next().and_then(|line| line.strip_prefix("# In ")?.split_once(" of "))
    else {
        return part;
    };
    let mut manifest = Manifest::read(
        file.trim_start_matches("the MaskingRule in ").trim_start_matches("the StreamJob in "),
    );
    let kind = if file.starts_with("the MaskingRule") { "MaskingRule" } else { "StreamJob" };
    let object = manifest.0.iter_mut().find(|it| it["kind"] == kind).unwrap();
    merge(place.split('.').fold(object, |value, name| &mut value[name]), &part.0[0]);
    manifest
}

fn fits_the_editor_schema(manifest: &Manifest) -> Result<(), String> {
    let folder = tempfile::tempdir().unwrap();
    let items = serde_json::from_slice::<Value>(&output(Command::new(culvert()).arg("schema"))).unwrap();
    std::fs::write(
        folder.path().join("schema"),
        json!({"$schema": items["$schema"], "items": items}).to_string(),
    )
    .unwrap();
    std::fs::write(folder.path().join("all"), json!(manifest.0).to_string()).unwrap();
    try_output(Command::new("/usr/bin/jsonschema").args(["-i", "all", "schema"]).current_dir(&folder))
        .map(drop)
}

#[test]
fn every_manifest_in_the_docs_passes_the_command_the_api_server_and_the_editor_schema() {
    let cluster = Namespace::create("docs");
    let mut manifests =
        Vec::from_iter(files("examples", ".yaml").into_iter().map(|file| (Manifest::read(&file), file)));
    for page in files("docs", ".md").into_iter().chain(["README.md".to_owned()]) {
        let text = std::fs::read_to_string(checkout().join(&page)).unwrap();
        let blocks = text.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
        manifests.extend(blocks.map(|block| (whole(block), format!("{page}:\n{block}"))));
    }
    assert!(manifests.len() > 15);
    let mut failures = Vec::new();
    for (manifest, place) in manifests {
        let outcome = match &manifest.0[0] {
            kustomization if kustomization["kind"] == "Kustomization" => kustomize(kustomization).map(drop),
            _ => {
                let has_rules =
                    !(manifest.only("StreamJob").0.is_empty() && manifest.only("MaskingRule").0.is_empty());
                let offline = if has_rules { manifest.culvert(&["validate"]).map(drop) } else { Ok(()) };
                offline
                    .and(cluster.try_apply(&manifest, &["--dry-run=server"]))
                    .and(fits_the_editor_schema(&manifest))
            }
        };
        failures.extend(outcome.err().map(|error| format!("{place}\n{error}")));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    for kind in ["StreamJob", "MaskingRule"] {
        let mut misspelt = Manifest::read("examples/payments.yaml");
        misspelt.spec_of(kind)["supsend"] = json!(true);
        assert!(fits_the_editor_schema(&misspelt).unwrap_err().contains("supsend"));
    }
}

fn kustomize(kustomization: &Value) -> Result<Manifest, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(checkout().join("deploy/install.yaml"), folder.path().join("install.yaml")).unwrap();
    std::fs::write(folder.path().join("kustomization.yaml"), kustomization.to_string()).unwrap();
    kubectl(&["kustomize", folder.path().to_str().unwrap()]).map(|yaml| Manifest::parse(yaml.as_bytes()))
}

#[test]
fn the_plain_manifest_installs_with_another_image_which_its_workers_get_too() {
    // Beside the chart's operator, which is for other namespaces meanwhile.
    let (cluster, image) = (Namespace::create("plain"), env("CULVERT_E2E_IMAGE"));
    Operator::install(&["watchNamespace=culvert-system"]);
    let (name, tag) = image.rsplit_once(':').unwrap();
    let images = json!([{"name": "culvert", "newName": name, "newTag": tag}]);
    let mut plain =
        kustomize(&json!({"resources": ["install.yaml"], "namespace": "plain", "images": images})).unwrap();
    plain.0.retain(|object| object["kind"] != "Namespace");
    cluster.try_apply(&plain, &["--server-side"]).unwrap();
    cluster.apply(&open_job("payments", "plain").0);
    cluster.wait_for_reason("streamjob/payments", "Running");
    assert_eq!(cluster.get("pod/culvert-payments-0")["spec"]["containers"][0]["image"], image);
    kubectl(&["delete", "clusterrole,clusterrolebinding", "culvert-operator"]).unwrap();
    cluster.kubectl(&["delete", "deployment/culvert-operator"]).unwrap();

    Operator::install(&["web.allowFrom[0].podSelector.matchLabels.app=proxy"]);
    let through_the_service =
        "/api/v1/namespaces/culvert-system/services/culvert-operator:web/proxy/api/v1/jobs/plain/payments";
    wait_for("the exposed page", || kubectl(&["get", "--raw", through_the_service]));
    Operator::install(&["web.allowFrom=null"]);
}

#[test]
fn the_chart_refuses_a_wrong_value_and_takes_those_of_the_gitops_examples() {
    for (setting, cause) in [
        ("operator.replcias=1", "replcias"),
        ("workers.pod.label.a=b", "label"),
        ("monitoring.enabled=yes", "boolean"),
    ] {
        assert!(Operator::template(&[setting]).err().unwrap().contains(cause));
    }
    let open = Operator::template(&[
        "web.allowFrom[0].podSelector.matchLabels.app=proxy",
        "networkPolicy.enabled=false",
    ]);
    assert!(open.err().unwrap().contains("anyone in the cluster"));
    let argo = Manifest::read("deploy/argocd.yaml").0[0]["spec"]["source"].take();
    let flux = Manifest::read("deploy/flux.yaml").0[1]["spec"].take();
    for (chart, values) in
        [(&argo["path"], &argo["helm"]["valuesObject"]), (&flux["chart"]["spec"]["chart"], &flux["values"])]
    {
        let arguments = ["template", chart.as_str().unwrap(), "--set-json", &values.to_string()];
        let rendered = Manifest::parse(&output(Command::new("helm").current_dir(checkout()).args(arguments)));
        assert!(rendered.only("Deployment").0[0].to_string().contains("example.com/culvert:"));
    }
}

#[test]
fn bash_completes_a_subcommand() {
    let script = r#"source <("$0" completions bash); COMP_WORDS=(culvert val); COMP_CWORD=1; _culvert culvert val culvert; echo "$COMPREPLY""#;
    assert_eq!(output(Command::new("bash").args(["-c", script]).arg(culvert())), b"validate\n");
}
