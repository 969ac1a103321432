//! A worker that the operator has started: all it knows comes from the files mounted into its pod.

use std::path::{Path, PathBuf};
use std::time::Duration;

use culvert_plan::protocol::{
    CONFIG_DIR, CONFIG_FILE, CONFIG_VERSION, KEY_FILE, MATERIALS_DIR, SECRETS_DIR, STATE_DIR, WorkerConfig,
};
use culvert_plan::rules::{Materials, sources};
use culvert_plan::{Plan, SecretError, SecretValues, check_job, drop_nulls, read_strictly};
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::fault::Fault;
use crate::kafka::{Stop, WORKER_PART, Worker};
use crate::status::{Board, Report};
use crate::steps::Program;

const WATCH_INTERVAL: Duration = Duration::from_millis(250);
const RETRY_AFTER: Duration = Duration::from_secs(10);
const RULES_PART: &str = "rules";

pub struct Pod {
    pub root: PathBuf,
    pub ordinal: u32,
    pub revision: String,
    pub board: Board,
    pub stop: Stop,
    pub runtime: Handle,
}

impl Pod {
    /// A fault does not end the process. Its status then says why, and a fix needs no restart.
    pub fn run(&self) {
        let config_path = self.root.join(CONFIG_DIR).join(CONFIG_FILE);
        while !self.stop.is_requested() {
            let config = match read_config(&config_path) {
                Ok(config) if config.revision != self.revision => {
                    self.stop.sleep(WATCH_INTERVAL);
                    continue;
                }
                other => other,
            };
            let rules_generation = config.as_ref().ok().map(|config| config.rules_generation);
            if let Err(fault) = config.and_then(|config| self.attempt(config, config_path.clone())) {
                self.board
                    .report(WORKER_PART, Report { rules_generation, ..Report::stopped_by(fault.trouble()) });
                self.stop.sleep(RETRY_AFTER);
            }
        }
    }

    fn attempt(&self, config: WorkerConfig, config_path: PathBuf) -> Result<(), Fault> {
        let plan = check_job(&config.job, &config.spec).map_err(unusable(&config_path))?;
        let materials_dir = self.root.join(MATERIALS_DIR);
        let program = compile(&plan, &config, &materials_dir)?.ok_or_else(|| {
            let message = "a dictionary or tokenKey is not the one that the rules were accepted with; put it back, or mend the MaskingRule";
            Fault::lasting("RulesUnavailable", message)
        })?;
        let key_path = self.root.join(CONFIG_DIR).join(KEY_FILE);
        let offered_key = plan.state.as_ref().map(|_| read_json(&key_path)).transpose()?;
        let mut secrets = SecretValues::default();
        for secret in plan.secrets() {
            let value = std::fs::read(self.root.join(SECRETS_DIR).join(&secret.name).join(&secret.key));
            secrets.insert(
                secret,
                value.map_err(|error| SecretError::new(secret, format!("cannot be read: {error}")))?,
            );
        }

        let (newest_program, program) = watch::channel(program);
        let watcher = RuleWatcher {
            path: config_path,
            materials_dir,
            config,
            plan: plan.clone(),
            newest_program,
            board: self.board.clone(),
        };
        let watcher = self.runtime.spawn(watcher.run());
        let Pod { ordinal, board, stop, runtime, .. } = self;
        let state_dir = &self.root.join(STATE_DIR);
        let result = Worker {
            plan: &plan,
            secrets: &secrets,
            program,
            memory_limit: None,
            ordinal: *ordinal,
            offered_key,
            state_dir,
            board,
            stop,
            runtime,
        }
        .run();
        watcher.abort();
        board.withdraw(RULES_PART);
        result
    }
}

struct RuleWatcher {
    path: PathBuf,
    materials_dir: PathBuf,
    config: WorkerConfig,
    plan: Plan,
    newest_program: watch::Sender<Program>,
    board: Board,
}

impl RuleWatcher {
    async fn run(mut self) {
        loop {
            tokio::time::sleep(WATCH_INTERVAL).await;
            match tokio::task::block_in_place(|| self.take_newer_rules()) {
                Ok(()) => self.board.withdraw(RULES_PART),
                Err(fault) => self
                    .board
                    .report(RULES_PART, Report { ready: true, ..Report::stopped_by(fault.trouble()) }),
            }
        }
    }

    fn take_newer_rules(&mut self) -> Result<(), Fault> {
        let config = read_config(&self.path)?;
        // Rules for another revision are meant for the pod that is about to replace this one.
        if config.rules_generation > self.config.rules_generation
            && config.revision == self.config.revision
            && let Some(program) = compile(&self.plan, &config, &self.materials_dir)?
        {
            tracing::info!(generation = config.rules_generation, "took new rules");
            self.newest_program.send_replace(program);
            self.config = config;
        }
        Ok(())
    }
}

/// `None` while the mounted dictionaries and keys are not those that the rules passed their tests with.
fn compile(plan: &Plan, config: &WorkerConfig, folder: &Path) -> Result<Option<Program>, Fault> {
    let mut materials = Materials::default();
    for source in config.rules.values().flat_map(sources) {
        let Ok(content) = std::fs::read(folder.join(source.path())) else { return Ok(None) };
        materials.insert(source, content);
    }
    let mut digests = config.rules.values().flat_map(|spec| materials.digests(spec));
    let accepted = digests.all(|(path, digest)| config.materials.get(&path) == Some(&digest));
    let program =
        accepted.then(|| Program::compile(plan, &config.rules, &materials, config.rules_generation));
    program.transpose().map_err(|problem| Fault::lasting("InvalidConfiguration", problem))
}

/// A worker older than its operator must refuse what it does not know, never mask without it.
fn read_config(path: &Path) -> Result<WorkerConfig, Fault> {
    let mut json: serde_json::Value = read_json(path)?;
    drop_nulls(&mut json);
    if json["version"] != CONFIG_VERSION {
        return Err(unusable(path)("its version needs another worker image"));
    }
    read_strictly("config", &json).map_err(unusable(path))
}

fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T, Fault> {
    serde_json::from_slice(&std::fs::read(path).map_err(unusable(path))?).map_err(unusable(path))
}

fn unusable<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> Fault {
    move |error| Fault::lasting("InvalidConfiguration", format!("{}: {error}", path.display()))
}
