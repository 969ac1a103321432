//! Lists of words and patterns that come from a database. Each change must pass what an edited rule
//! must: it has to compile, and to pass the rule's tests and its canary. Until then the last list stays.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use culvert_crds::CanaryPhase;
use culvert_plan::protocol::{Orders, Trial, TrialCounts};
use culvert_plan::rules::{
    CanaryLimits, Entries, Materials, RuleSet, RuleSpecs, Rules, Source, Table, tables,
};
use culvert_plan::{Plan, digest, digest_of_bytes};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::block_in_place;

use crate::database::{Failure, Session, unavailable};
use crate::fault::Fault;
use crate::status::Board;
use crate::steps::Program;

/// Starts the id of a worker's own trial, as against the operator's.
pub const OWN_TRIAL: &str = "list-";
const PART: &str = "lists";
const REFUSED: &str = "ListRefused";
const LOAD_WITHIN: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_millis(200);
const RETRY_AFTER: Duration = Duration::from_secs(5);
const MOST_BYTES: usize = 16 << 20;

/// One entry on each line, sorted, so that the order of the rows changes nothing.
async fn read(table: &Table, materials: &Materials) -> Result<Arc<[u8]>, Fault> {
    let Table { query, .. } = table;
    let read = async {
        let mut session = Session::open(query, &materials.credentials(table), LOAD_WITHIN).await?;
        if session.columns() != 1 {
            return Err(unavailable(query, "the query of a list must give exactly one column"));
        }
        session.rows(&[], [usize::MAX, MOST_BYTES]).await.map_err(|failure| match failure {
            Failure::TooLarge => {
                unavailable(query, format!("the list is larger than {} MiB", MOST_BYTES >> 20))
            }
            Failure::Data(code) => unavailable(query, format!("the query failed with SQLSTATE {code}")),
            Failure::Other(cause) => unavailable(query, cause),
        })
    };
    let rows = tokio::time::timeout(LOAD_WITHIN, read)
        .await
        .map_err(|_| unavailable(query, "it does not answer"))??;
    let entry = |row: &String| match serde_json::from_str::<[Value; 1]>(row) {
        // A CHAR column is padded with spaces.
        Ok([Value::String(text)]) => match text.trim_end() {
            text if table.has_patterns && text.contains(['\r', '\n']) => {
                Err(Fault::lasting(REFUSED, "a pattern from a database must be on one line"))
            }
            text => Ok(Some(text.replace(['\r', '\n'], " "))),
        },
        Ok([Value::Null]) => Ok(None),
        Ok([Value::Number(_)]) => Ok(Some(row.trim_matches(['[', ']']).to_owned())),
        _ => Err(unavailable(query, "the column of a list must hold text or numbers")),
    };
    let mut entries = rows.iter().filter_map(|row| entry(row).transpose()).collect::<Result<Vec<_>, _>>()?;
    entries.sort_unstable();
    entries.dedup();
    Ok(entries.join("\n").into_bytes().into())
}

fn users<'a>(
    specs: &'a RuleSpecs,
    table: &Table,
) -> impl Iterator<Item = (&'a String, &'a culvert_crds::MaskingRuleSpec)> {
    specs.iter().filter(|(_, spec)| tables(spec).any(|it| it.path == table.path))
}

/// An edit of the rule or of its limits makes it another.
fn trial_id(specs: &RuleSpecs, table: &Table, content: &[u8]) -> String {
    digest(&(Vec::from_iter(users(specs, table)), &table.path, digest_of_bytes(content)))
}

fn held_back(table: &Table, why: &str) -> Fault {
    Fault::lasting(
        "CanaryHeldBack",
        format!("the change of a list in the database {}: {why}", table.query.database.url),
    )
}

/// Adds the lists that `specs` need, from those that are `known` or else from their databases.
pub async fn load(
    specs: &RuleSpecs,
    materials: &mut Materials,
    known: &Materials,
    orders: &Orders,
) -> Result<(), Fault> {
    for table in specs.values().flat_map(tables) {
        let content = match materials.table(&table).or(known.table(&table)) {
            Some(content) => content.clone(),
            None => Some(read(&table, materials).await?)
                .filter(|content| !orders.held_back.contains(&trial_id(specs, &table, content)))
                .ok_or_else(|| {
                    held_back(&table, "it has failed its canary; undo it, or raise the canary's limits")
                })?,
        };
        materials.set_table(&table, content);
    }
    Ok(())
}

/// Of the MaskingRules that the operator cannot test.
pub fn pass_tests(specs: &RuleSpecs, materials: &Materials) -> Result<(), Fault> {
    specs.iter().filter(|(_, spec)| tables(spec).next().is_some()).try_for_each(|(name, spec)| {
        let passed = RuleSet::compile(spec, materials).and_then(|rules| rules.pass_tests(spec));
        passed.map_err(|problem| {
            Fault::lasting(
                REFUSED,
                format!("the MaskingRule `{name}`, with what its database has: {problem}"),
            )
        })
    })
}

fn waiting(table: &Table) -> Fault {
    let url = &table.query.database.url;
    Fault::passing(
        "ListWaiting",
        format!("the change of a list in the database {url} waits for a canary to end"),
    )
}

/// How one list was last read.
struct Reading {
    /// When that began or, if it has ended, when it did.
    since: Instant,
    is_running: bool,
    fault: Option<Fault>,
}

impl Reading {
    fn now() -> Reading {
        Reading { since: Instant::now(), is_running: false, fault: None }
    }
}

/// Keeps the lists of a running worker current.
pub struct Refresher {
    pub plan: Plan,
    pub program: watch::Sender<Program>,
    pub orders: watch::Receiver<Orders>,
    /// Where a pod finds the newest credentials.
    pub mounted: Option<PathBuf>,
    pub board: Board,
}

impl Refresher {
    /// Lists are refreshed side by side, as a canary can take long.
    pub async fn run(self) {
        let (mut states, mut rules, mut all) =
            (BTreeMap::<String, Reading>::new(), Arc::default(), Vec::new());
        let (this, mut running) = (&self, FuturesUnordered::new());
        loop {
            tokio::select! {
                Some((path, outcome)) = running.next() => {
                    states.insert(path, Reading { fault: Result::err(outcome), ..Reading::now() });
                }
                () = tokio::time::sleep(LOOK_EVERY) => {}
            }
            if !Arc::ptr_eq(&std::mem::replace(&mut rules, self.program.borrow().rules.clone()), &rules) {
                all = rules.specs.values().flat_map(tables).collect();
            }
            states.retain(|path, _| all.iter().any(|it: &Table| it.path == *path));
            for table in &all {
                let state = states.entry(table.path.clone()).or_insert_with(Reading::now);
                let is_away = state.fault.as_ref().is_some_and(|it| !it.is_lasting());
                let interval = if is_away { table.interval.min(RETRY_AFTER) } else { table.interval };
                if state.is_running && state.since.elapsed() > LOAD_WITHIN {
                    state.fault = Some(waiting(table));
                } else if !state.is_running && state.since.elapsed() >= interval {
                    (state.since, state.is_running) = (Instant::now(), true);
                    let table = table.clone();
                    running.push(async move { (table.path.clone(), this.refresh(&table).await) });
                }
            }
            let first = states.values().find_map(|state| state.fault.as_ref());
            self.board
                .warn(PART, first.map(|it| it.with(|cause| format!("{cause}. The last list stays in use"))));
        }
    }

    async fn refresh(&self, table: &Table) -> Result<(), Fault> {
        let mut materials = Materials::clone(&self.program.borrow().materials);
        for source in table.query.database.secrets().cloned().map(Source::Secret) {
            let newest =
                self.mounted.as_ref().and_then(|folder| std::fs::read(folder.join(source.path())).ok());
            newest.into_iter().for_each(|content| materials.insert(source.clone(), content));
        }
        let content = read(table, &materials).await?;
        // Only now, as another list may have changed while this one was read.
        let (rules, mut materials) = {
            let program = self.program.borrow();
            (program.rules.clone(), Materials::clone(&program.materials))
        };
        if materials.table(table).is_none_or(|known| *known == content) {
            return Ok(());
        }
        let id = trial_id(&rules.specs, table, &content);
        if self.board.status().held_back.iter().chain(&self.orders.borrow().held_back).any(|it| *it == id) {
            return Err(held_back(table, "it has failed its canary; undo it, or raise the canary's limits"));
        }
        let has_only_grown =
            materials.table(table).is_some_and(|known| Entries::of(&content).has_all_of(&Entries::of(known)));
        materials.set_table(table, content);
        let generation = self.program.borrow().stages[0].rules_generation;
        let next = block_in_place(|| Program::accept(&self.plan, &rules, &materials, generation))?;
        let limits = users(&rules.specs, table).filter_map(|(_, spec)| match &spec.canary {
            Some(canary) => CanaryLimits::of(canary).ok(),
            None => (!has_only_grown).then(CanaryLimits::default),
        });
        let has_passed = match limits.reduce(CanaryLimits::strictest) {
            Some(limits) => {
                self.try_out(&rules, &next, (id, limits)).await.map_err(|why| held_back(table, &why))?
            }
            None => true,
        };
        if !has_passed {
            return Err(waiting(table));
        } else if self.change(&rules, |program| *program = next) {
            tracing::info!(database = table.query.database.url, "took a changed list");
        }
        Ok(())
    }

    /// Unless the worker has taken other rules meanwhile.
    fn change(&self, rules: &Arc<Rules>, edit: impl FnOnce(&mut Program)) -> bool {
        self.program
            .send_if_modified(|program| Arc::ptr_eq(&program.rules, rules).then(|| edit(program)).is_some())
    }

    /// Returns false if an edit of the rules, or its canary, has come between.
    async fn try_out(
        &self,
        rules: &Arc<Rules>,
        next: &Program,
        (id, limits): (String, CanaryLimits),
    ) -> Result<bool, String> {
        let trial = Trial {
            id: format!("{OWN_TRIAL}{id}"),
            percent: limits.percent,
            rules: Rules::clone(&next.rules),
        };
        let (before, started) = (self.program.borrow().clone(), Instant::now());
        let mut trying = before.clone();
        block_in_place(|| trying.try_out(&self.plan, Some((&trial, &next.materials)), rules))
            .map_err(|it| it.to_string())?;
        if before.stages[0].trial.is_some() || !self.change(rules, |program| *program = trying) {
            return Ok(false);
        }
        while self.program.borrow().stages[0].trial.as_ref() == Some(&trial.id) {
            let counts = Some(self.board.status().trial).filter(|it| it.id == trial.id).unwrap_or_default();
            let TrialCounts { records, exposed, rejected, .. } = counts;
            let figures =
                [records as i64, exposed as i64, rejected as i64, counts.time_percent().unwrap_or(0)];
            match limits.verdict(figures, started.elapsed() >= limits.duration) {
                (CanaryPhase::Running, _) => tokio::time::sleep(LOOK_EVERY).await,
                (CanaryPhase::Promoted, _) => return Ok(true),
                (CanaryPhase::HeldBack, why) => {
                    self.change(rules, |program| *program = before);
                    self.board.note(|notes| {
                        notes.held_back = [id].into_iter().chain(notes.held_back.drain(..).take(7)).collect()
                    });
                    return Err(why);
                }
            }
        }
        Ok(false)
    }
}
