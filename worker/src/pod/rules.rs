//! Compiles the rules that the operator hands a worker, and each change of them.

use std::path::PathBuf;
use std::sync::Arc;

use culvert_plan::Plan;
use culvert_plan::protocol::WorkerConfig;
use culvert_plan::rules::{Materials, Rules, sources};
use tokio::sync::watch;
use tokio::task::block_in_place;

use super::{RETRY_AFTER, WATCH_INTERVAL, invalid, show};
use crate::fault::Fault;
use crate::status::Board;
use crate::steps::Program;
use crate::tables::{self, OWN_TRIAL};

pub(super) const RULES_PART: &str = "rules";

pub(super) struct Compiler {
    pub plan: Plan,
    /// Has the dictionaries and keys.
    pub folder: PathBuf,
}

impl Compiler {
    pub async fn follow(
        self,
        mut configs: watch::Receiver<WorkerConfig>,
        newest: watch::Sender<Program>,
        board: Board,
    ) {
        loop {
            tokio::time::sleep(2 * WATCH_INTERVAL).await;
            configs.mark_unchanged();
            let outcome = self.take_newer_rules(&configs, &newest, &board).await;
            show(&board, RULES_PART, outcome.clone());
            // Another try may ask a database.
            if outcome.is_err() {
                tokio::time::timeout(RETRY_AFTER, configs.changed()).await.ok();
            }
        }
    }

    async fn take_newer_rules(
        &self,
        configs: &watch::Receiver<WorkerConfig>,
        newest: &watch::Sender<Program>,
        board: &Board,
    ) -> Result<(), Fault> {
        let of = |program: &Program| {
            let steps = &program.stages[0];
            (steps.rules_generation, steps.trial.clone().filter(|id| !id.starts_with(OWN_TRIAL)))
        };
        let (generation, trial) = of(&newest.borrow());
        board.note(|notes| notes.on_trial.clone_from(&trial));
        let is_news = |config: &WorkerConfig| {
            let other_trial = config.trial.as_ref().map(|it| &it.id) != trial.as_ref();
            config.rules_generation > generation || config.rules_generation == generation && other_trial
        };
        let Some(config) = Some(configs.borrow()).filter(|it| is_news(it)).map(|it| it.clone()) else {
            return Ok(());
        };
        let in_use = newest.borrow().clone();
        let lists = in_use.materials.clone();
        let program = match config.rules_generation > generation {
            true => self.compile(&config, &in_use.materials).await?,
            // The dictionaries of the rules in use may be gone from their mount by now.
            false => Some(self.with_trial(in_use, &config).await?),
        };
        if let Some(program) = program.filter(|it| of(it) != (generation, trial)) {
            let trial = program.stages[0].trial.clone();
            // A list that has been refreshed meanwhile must not be put back. The next look starts from it.
            let replace =
                |now: &mut Program| Arc::ptr_eq(&now.materials, &lists).then(|| *now = program).is_some();
            if newest.send_if_modified(replace) {
                tracing::info!(generation = config.rules_generation, trial, "took new rules");
            }
        }
        Ok(())
    }

    /// `None` while the mounted dictionaries and keys are not those that the rules passed their tests with.
    async fn materials(
        &self,
        rules: &Rules,
        config: &WorkerConfig,
        known: &Materials,
    ) -> Result<Option<Materials>, Fault> {
        let mut materials = Materials::default();
        for source in rules.specs.values().flat_map(sources) {
            let Ok(content) = std::fs::read(self.folder.join(source.path())) else { return Ok(None) };
            materials.insert(source, content);
        }
        if !rules
            .specs
            .values()
            .flat_map(|spec| materials.digests(spec))
            .all(|(path, digest)| rules.materials.get(&path) == Some(&digest))
        {
            return Ok(None);
        }
        tables::load(&rules.specs, &mut materials, known, &config.orders).await.map(|()| Some(materials))
    }

    /// `known` has the lists that need not be read from their databases again.
    pub async fn compile(&self, config: &WorkerConfig, known: &Materials) -> Result<Option<Program>, Fault> {
        let Some(materials) = self.materials(&config.rules, config, known).await? else { return Ok(None) };
        let program = block_in_place(|| {
            Program::accept(&self.plan, &config.rules, &materials, config.rules_generation)
        })?;
        // A trial that cannot start must not keep the worker from starting. It is reported at the next look.
        Ok(Some(self.with_trial(program.clone(), config).await.unwrap_or(program)))
    }

    /// A trial whose dictionaries have not arrived is left out for now.
    async fn with_trial(&self, mut program: Program, config: &WorkerConfig) -> Result<Program, Fault> {
        let mut ready = None;
        if let Some(trial) = &config.trial
            && let Some(materials) = self.materials(&trial.rules, config, &program.materials).await?
        {
            block_in_place(|| tables::pass_tests(&trial.rules.specs, &materials))?;
            ready = Some((trial, materials));
        }
        block_in_place(|| {
            program.try_out(&self.plan, ready.as_ref().map(|(trial, it)| (*trial, it)), &config.rules)
        })
        .map_err(invalid)?;
        Ok(program)
    }
}
