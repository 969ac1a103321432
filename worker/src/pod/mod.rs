//! A worker that the operator has started: all it knows comes from the files mounted into its pod.

mod rules;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use culvert_crds::SecretRef;
use culvert_plan::protocol::{
    CONFIG_DIR, CONFIG_FILE, CONFIG_VERSION, MATERIALS_DIR, Orders, SECRETS_DIR, STATE_DIR, WorkerConfig,
};
use culvert_plan::{
    MasterKey, Plan, SecretError, SecretValues, check_job, digest, drop_nulls, master_key, read_strictly,
};
use tokio::runtime::Handle;
use tokio::sync::watch;

use rules::{Compiler, RULES_PART};

use crate::access::Access;
use crate::fault::Fault;
use crate::kafka::{Stop, WORKER_PART, Worker};
use crate::status::{Board, Report};
use crate::tables::Refresher;

const WATCH_INTERVAL: Duration = Duration::from_millis(50);
const RETRY_AFTER: Duration = Duration::from_secs(10);

pub struct Pod {
    pub root: PathBuf,
    /// `None` is a check pod.
    pub ordinal: Option<u32>,
    pub board: Board,
    pub stop: Stop,
    pub runtime: Handle,
}

impl Pod {
    /// A fault does not end the process. Its status then says why, and a fix needs no restart.
    pub fn run(&self) {
        while !self.stop.is_requested() {
            let mut file = ConfigFile {
                path: self.root.join(CONFIG_DIR).join(CONFIG_FILE),
                bytes: None,
                board: self.board.clone(),
            };
            let config = file.news().expect("the first read is news");
            let rules_generation = config.as_ref().ok().map(|config| config.rules_generation);
            let report = match config.and_then(|config| self.attempt(config, file.clone())) {
                Ok(()) => Report { ready: self.ordinal.is_none(), ..Report::default() },
                Err(fault) => Report::stopped_by(fault.trouble()),
            };
            let retry_at = (!report.ready).then(|| Instant::now() + RETRY_AFTER);
            self.board.report(WORKER_PART, Report { rules_generation, ..report });
            while !self.stop.is_requested()
                && retry_at.is_none_or(|at| Instant::now() < at)
                && file.news().is_none()
            {
                self.stop.sleep(WATCH_INTERVAL);
            }
        }
    }

    fn attempt(&self, config: WorkerConfig, file: ConfigFile) -> Result<(), Fault> {
        let plan = check_job(&config.job, &config.spec).map_err(unusable(&file.path))?;
        let compiler = Compiler { plan: plan.clone(), folder: self.root.join(MATERIALS_DIR) };
        let program = self.runtime.block_on(compiler.compile(&config, &Default::default()))?.ok_or_else(|| {
            let message = "a dictionary or tokenKey is not the one that the rules were accepted with; put it back, or mend the MaskingRule";
            Fault::lasting("RulesUnavailable", message)
        })?;
        let (newest_access, access) = watch::channel(read_access(&config, &plan, &self.root)?);
        let (newest_applied, applied) = watch::channel(applied(&config));
        let ((newest_program, program), (newest_orders, orders)) =
            (watch::channel(program), watch::channel(config.orders.clone()));
        let (newest_config, configs) = watch::channel(config.clone());
        let Pod { ordinal, board, stop, runtime, .. } = self;
        let worker = Worker {
            plan: &plan,
            access,
            applied,
            program,
            orders,
            opening: config.opening.as_ref(),
            memory_limit: None,
            ordinal: ordinal.unwrap_or(0),
            state_dir: &self.root.join(STATE_DIR),
            board,
            stop,
            runtime,
        };
        if ordinal.is_none() {
            return worker.check().into_iter().try_for_each(|(_, outcome)| outcome);
        }
        // Several tasks, as a large dictionary is slow to compile and a pause must not wait for it.
        let secrets = watch_access(configs.clone(), self.root.clone(), newest_access, newest_applied);
        let (program, mounted) = (newest_program.clone(), Some(compiler.folder.clone()));
        let lists = Refresher {
            plan: plan.clone(),
            program,
            orders: worker.orders.clone(),
            mounted,
            board: board.clone(),
        };
        let watchers = [
            runtime.spawn(file.watch(newest_config, newest_orders)),
            runtime.spawn(compiler.follow(configs, newest_program, board.clone())),
            runtime.spawn(secrets),
            runtime.spawn(lists.run()),
        ];
        let result = worker.run();
        watchers.iter().for_each(|watcher| watcher.abort());
        [RULES_PART, CONFIG_DIR].into_iter().for_each(|part| board.withdraw(part));
        result
    }
}

fn applied(config: &WorkerConfig) -> serde_json::Value {
    serde_json::json!({"spec": config.spec, "settings": config.settings})
}

/// `plan` is that of `config`.
fn read_access(config: &WorkerConfig, plan: &Plan, root: &Path) -> Result<Access, Fault> {
    let read =
        |secret: &SecretRef| std::fs::read(root.join(SECRETS_DIR).join(&secret.name).join(&secret.key));
    let (mut secrets, earlier_keys) =
        (SecretValues::default(), Vec::from_iter(config.earlier_keys.iter().flat_map(master_key)));
    for secret in plan.secrets() {
        secrets.insert(
            secret,
            read(secret).map_err(|error| SecretError::new(secret, format!("cannot be read: {error}")))?,
        );
    }
    for secret in earlier_keys.iter().flat_map(MasterKey::secrets) {
        read(secret).into_iter().for_each(|value| secrets.insert(secret, value));
    }
    let described = plan
        .schemas
        .descriptors
        .as_ref()
        .and_then(|it| std::fs::read(root.join(MATERIALS_DIR).join(it.source.path())).ok());
    Ok(Access { earlier_keys, descriptor_set: described.map(Into::into), ..Access::new(plan, secrets) })
}

/// The kubelet swaps a mount's files together, but they are read one by one. So a change counts
/// only once it has been read twice.
async fn watch_access(
    mut configs: watch::Receiver<WorkerConfig>,
    root: PathBuf,
    newest: watch::Sender<Access>,
    newest_applied: watch::Sender<serde_json::Value>,
) {
    let (mut current, mut last) = (None, None);
    configs.mark_changed();
    loop {
        if configs.has_changed().unwrap_or(false) {
            let config = configs.borrow_and_update().clone();
            newest_applied.send_replace(applied(&config));
            current = check_job(&config.job, &config.spec).ok().map(|plan| (config, plan));
        }
        let access = current.as_ref().and_then(|(config, plan)| read_access(config, plan, &root).ok());
        if let Some(access) =
            std::mem::replace(&mut last, access).filter(|before| Some(before) == last.as_ref())
        {
            newest.send_replace(access);
        }
        tokio::time::sleep(5 * WATCH_INTERVAL).await;
    }
}

fn show(board: &Board, part: &str, outcome: Result<(), Fault>) {
    match outcome {
        Ok(()) => board.withdraw(part),
        Err(fault) => board.report(part, Report { ready: true, ..Report::stopped_by(fault.trouble()) }),
    }
}

#[derive(Clone)]
struct ConfigFile {
    path: PathBuf,
    /// As last read.
    bytes: Option<Vec<u8>>,
    board: Board,
}

impl ConfigFile {
    /// `None` if it is as it was.
    fn news(&mut self) -> Option<Result<WorkerConfig, Fault>> {
        let bytes = match std::fs::read(&self.path) {
            Ok(bytes) if Some(&bytes) == self.bytes.as_ref() => return None,
            Ok(bytes) => self.bytes.insert(bytes),
            Err(error) => {
                return self
                    .bytes
                    .replace(Vec::new())
                    .is_none_or(|last| !last.is_empty())
                    .then(|| Err(unusable(&self.path)(error)));
            }
        };
        Some(serde_json::from_slice(bytes).map_err(unusable(&self.path)).and_then(|json| self.accept(json)))
    }

    /// A worker older than its operator must refuse what it does not know, never mask without it.
    fn accept(&self, mut json: serde_json::Value) -> Result<WorkerConfig, Fault> {
        drop_nulls(&mut json);
        if json["version"] != CONFIG_VERSION {
            return Err(unusable(&self.path)("its version needs another worker image"));
        }
        let config = read_strictly("config", &json).map_err(unusable(&self.path))?;
        self.board.note(|notes| notes.config = digest(&json));
        Ok(config)
    }

    async fn watch(mut self, configs: watch::Sender<WorkerConfig>, orders: watch::Sender<Orders>) {
        loop {
            tokio::time::sleep(WATCH_INTERVAL).await;
            let Some(config) = self.news() else { continue };
            let take = |config: WorkerConfig| {
                orders.send_modify(|known| {
                    // What was released stays so.
                    let (waits, released) =
                        (known.waits && config.orders.waits, known.released.max(config.orders.released));
                    *known = Orders { waits, released, ..config.orders.clone() };
                });
                configs.send_replace(config);
            };
            show(&self.board, CONFIG_DIR, config.map(take));
        }
    }
}

fn invalid(cause: impl ToString) -> Fault {
    Fault::lasting("InvalidConfiguration", cause)
}

fn unusable<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> Fault {
    move |error| invalid(format!("{}: {error}", path.display()))
}
