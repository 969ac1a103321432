//! A cache that fills itself in the background. Many who ask the same question cause one request.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use culvert_plan::protocol::Trouble;
use tokio::runtime::Handle;

use crate::fault::Fault;
use crate::invalid::Stopped;

const RETRY_AFTER: Duration = Duration::from_secs(1);
/// An answer that nobody has taken yet is good for this long at least, or a short life would starve its asker.
const UNCLAIMED: Duration = Duration::from_secs(60);
const MOST_PENDING: usize = 2048;
const ENTRY_BYTES: usize = 200;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Counts the requests that have ended.
#[derive(Default)]
pub struct News(Mutex<u64>, Condvar);

impl News {
    pub fn count(&self) -> u64 {
        *lock(&self.0)
    }

    /// Returns false if there is none by `deadline`.
    pub fn wait_past(&self, seen: u64, deadline: Instant) -> bool {
        let wait = self.1.wait_timeout_while(
            lock(&self.0),
            deadline.saturating_duration_since(Instant::now()),
            |it| *it == seen,
        );
        Instant::now() < deadline && wait.is_ok()
    }
}

pub(super) struct Answer<V> {
    pub value: V,
    /// With its question.
    pub bytes: usize,
    pub lasts: Duration,
}

/// Who asks.
#[derive(Clone, Copy)]
pub struct Asker {
    /// When its record was read. An answer that came later is never too old for it.
    pub since: Instant,
    /// It only looks ahead, and will ask again.
    pub is_early: bool,
}

enum Entry<V> {
    /// With how the try before failed.
    Pending(Option<Trouble>),
    Failed(Trouble, Instant),
    Known {
        answer: Answer<V>,
        came: Instant,
        is_claimed: bool,
    },
}

/// What has not been asked for while `recent` filled up is dropped.
struct Entries<K, V> {
    recent: HashMap<K, Entry<V>>,
    earlier: HashMap<K, Entry<V>>,
    recent_bytes: usize,
    pending: usize,
}

pub(super) struct Answers<K, V> {
    entries: Arc<Mutex<Entries<K, V>>>,
    most_bytes: usize,
    news: Arc<News>,
    runtime: Handle,
}

impl<K: Hash + Eq, V> Entries<K, V> {
    fn insert(&mut self, key: K, entry: Entry<V>, most_bytes: usize) {
        if self.recent_bytes > most_bytes / 2 {
            (self.earlier, self.recent_bytes) = (std::mem::take(&mut self.recent), 0);
        }
        self.recent_bytes +=
            ENTRY_BYTES + if let Entry::Known { answer, .. } = &entry { answer.bytes } else { 0 };
        self.earlier.remove(&key);
        self.recent.insert(key, entry);
    }
}

impl<K: Hash + Eq + Clone + Send + 'static, V: Clone + Send + 'static> Answers<K, V> {
    pub fn new(most_bytes: usize, (news, runtime): (Arc<News>, Handle)) -> Self {
        let entries =
            Entries { recent: HashMap::new(), earlier: HashMap::new(), recent_bytes: 0, pending: 0 };
        Answers { entries: Mutex::new(entries).into(), most_bytes, news, runtime }
    }

    pub fn get<F>(&self, key: K, asker: Asker, request: impl FnOnce(K) -> F) -> Result<V, Stopped>
    where
        F: Future<Output = Result<Answer<V>, Fault>> + Send + 'static,
    {
        let mut entries = lock(&self.entries);
        if let Some((key, entry)) = entries.earlier.remove_entry(&key) {
            entries.insert(key, entry, self.most_bytes);
        }
        let failure = match entries.recent.get_mut(&key) {
            Some(Entry::Known { answer, came, is_claimed })
                if asker.since
                    <= *came + if *is_claimed { answer.lasts } else { answer.lasts.max(UNCLAIMED) } =>
            {
                *is_claimed |= !asker.is_early;
                return Ok(answer.value.clone());
            }
            Some(Entry::Pending(failure)) => return Err(Stopped::Waits(failure.clone().map(Box::new))),
            Some(Entry::Failed(trouble, when)) if when.elapsed() < RETRY_AFTER => {
                return Err(Stopped::Waits(Some(trouble.clone().into())));
            }
            Some(Entry::Failed(trouble, _)) => Some(trouble.clone()),
            Some(Entry::Known { .. }) | None => None,
        };
        if entries.pending < MOST_PENDING {
            entries.pending += 1;
            entries.insert(key.clone(), Entry::Pending(failure.clone()), self.most_bytes);
            self.settle(key.clone(), request(key));
        }
        Err(Stopped::Waits(failure.map(Box::new)))
    }

    fn settle(&self, key: K, request: impl Future<Output = Result<Answer<V>, Fault>> + Send + 'static) {
        let (entries, news, most_bytes) = (self.entries.clone(), self.news.clone(), self.most_bytes);
        self.runtime.spawn(async move {
            let entry = match request.await {
                Ok(answer) => Entry::Known { answer, came: Instant::now(), is_claimed: false },
                Err(fault) => Entry::Failed(fault.trouble(), Instant::now()),
            };
            let mut entries = lock(&entries);
            entries.pending -= 1;
            entries.insert(key, entry, most_bytes);
            *lock(&news.0) += 1;
            news.1.notify_all();
        });
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn a_question_is_asked_once_for_all_who_wait_and_again_when_it_is_old_or_evicted() {
        let (runtime, news) = (tokio::runtime::Runtime::new().unwrap(), Arc::<News>::default());
        let (answers, asked) =
            (Answers::new(4000, (news.clone(), runtime.handle().clone())), AtomicUsize::new(0));
        let get = |key: u32, since| loop {
            let (seen, request) = (news.count(), |_| {
                let value = asked.fetch_add(1, Ordering::Relaxed);
                async move { Ok(Answer { value, bytes: 100, lasts: Duration::from_secs(100) }) }
            });
            match answers.get(key, Asker { since, is_early: false }, request) {
                Ok(value) => return value,
                Err(_) => assert!(news.wait_past(seen, Instant::now() + Duration::from_secs(60))),
            }
        };
        let now = Instant::now();
        assert_eq!([get(1, now), get(1, now + Duration::from_secs(99)), get(2, now)], [0, 0, 1]);
        (3..50).for_each(|key| assert_eq!([get(key, now), get(2, now)], [key as usize - 1, 1]));
        assert_eq!(get(1, now), 49, "only the one that nobody asked for was dropped");
        let old = Asker { since: now + Duration::from_secs(1000), is_early: false };
        assert!(matches!(answers.get(1, old, |_| std::future::pending()), Err(Stopped::Waits(None))));
    }
}
