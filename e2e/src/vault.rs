//! Vault, as its administrator sees it.

use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::{Manifest, Namespace, env, kubectl, output};

pub struct Vault;

impl Vault {
    #[track_caller]
    pub fn run(arguments: &[&str]) -> String {
        String::from_utf8(output(Command::new("vault").args(arguments))).unwrap()
    }

    /// Gives the job the Secret `vault`, with a token that has only this policy, and returns the fields that use it.
    pub fn access(manifest: &mut Manifest, name: &str, policy: &str) -> Value {
        Vault::run(&["write", &format!("sys/policies/acl/{name}"), &format!("policy={policy}")]);
        let token = Vault::run(&["token", "create", "-field=token", "-policy", name]);
        let ca = std::fs::read_to_string(env("VAULT_CACERT")).unwrap();
        manifest.set_secret("vault", json!({"token": token, "ca.crt": ca}));
        json!({"address": env("VAULT_ADDR"), "ca": {"name": "vault", "key": "ca.crt"}, "token": {"name": "vault", "key": "token"}})
    }

    /// Makes the transit key `name`, and gives an `encryption` that may use each whose name starts so.
    pub fn master_key(manifest: &mut Manifest, name: &str) -> Value {
        Vault::run(&["write", "-f", &format!("transit/keys/{name}")]);
        let rule = |verb| format!(r#"path "transit/{verb}/{name}*" {{ capabilities = ["update"] }}"#);
        let mut vault = Vault::access(manifest, name, &["encrypt", "decrypt"].map(rule).join("\n"));
        vault["key"] = json!(name);
        json!({"vault": vault})
    }

    pub fn destroy_key(name: &str) {
        Vault::run(&["write", &format!("transit/keys/{name}/config"), "deletion_allowed=true"]);
        Vault::run(&["delete", &format!("transit/keys/{name}")]);
    }

    /// The data key in a key file of the job `owner`, which is `namespace/name`.
    pub fn unwrap(name: &str, owner: &str, file: &[u8]) -> Vec<u8> {
        let file: Value = serde_json::from_slice(file).unwrap();
        let wrapped =
            String::from_utf8(hex::decode(file["key"]["ciphertext"].as_str().unwrap()).unwrap()).unwrap();
        let fields =
            [format!("ciphertext={wrapped}"), format!("associated_data={}", BASE64_STANDARD.encode(owner))];
        let plain = Vault::run(&[
            "write",
            "-field=plaintext",
            &format!("transit/decrypt/{name}"),
            &fields[0],
            &fields[1],
        ]);
        BASE64_STANDARD.decode(plain.trim()).unwrap()
    }

    /// Lets the pods of the namespace `name` log in with the role, and get the policy, of that name.
    pub fn trust_pods(cluster: &Namespace, name: &str) {
        cluster.kubectl(&["create", "serviceaccount", "reviewer"]).unwrap();
        let account = format!("--serviceaccount={name}:reviewer");
        kubectl(&["create", "clusterrolebinding", name, "--clusterrole=system:auth-delegator", &account])
            .unwrap();
        let token = cluster.kubectl(&["create", "token", "reviewer"]).unwrap();
        let server =
            kubectl(&["config", "view", "--minify", "-o=jsonpath={.clusters[0].cluster.server}"]).unwrap();
        let ca = cluster.get("configmap/kube-root-ca.crt")["data"]["ca.crt"].take();
        Vault::run(&["auth", "enable", "kubernetes"]);
        Vault::run(&[
            "write",
            "auth/kubernetes/config",
            "disable_local_ca_jwt=true",
            &format!("kubernetes_host={server}"),
            &format!("kubernetes_ca_cert={}", ca.as_str().unwrap()),
            &format!("token_reviewer_jwt={}", token.trim()),
        ]);
        let role = format!(
            "write auth/kubernetes/role/{name} audience=vault policies={name} bound_service_account_names=default bound_service_account_namespaces={name}"
        );
        Vault::run(&Vec::from_iter(role.split(' ')));
    }

    /// It answers nothing for as long as `meanwhile` runs.
    pub fn frozen(meanwhile: impl FnOnce() + std::panic::UnwindSafe) {
        let pid = Pid::from_raw(env("CULVERT_E2E_VAULT_PID").parse().unwrap());
        kill(pid, Signal::SIGSTOP).unwrap();
        let outcome = std::panic::catch_unwind(meanwhile);
        kill(pid, Signal::SIGCONT).unwrap();
        outcome.unwrap();
    }
}
