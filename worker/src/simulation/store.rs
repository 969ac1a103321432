//! An object store whose calls take time, and fail before or after their effect.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::task::Poll;

use culvert_state::{Backend, Bytes, Reply, StateError};

use super::dice::Dice;

type Files = BTreeMap<String, Vec<u8>>;

#[derive(Clone)]
pub struct Bucket {
    files: Arc<Mutex<Files>>,
    dice: Dice,
}

impl Bucket {
    pub fn new(dice: &Dice) -> Bucket {
        Bucket { files: Arc::default(), dice: dice.clone() }
    }

    /// What is under `folder`, in a store that does not fail.
    pub fn copy_of(&self, folder: &str) -> Bucket {
        let files = self.files.lock().unwrap();
        let inside = files
            .iter()
            .filter_map(|(path, content)| Some((path.strip_prefix(folder)?.to_owned(), content.clone())));
        Bucket { files: Arc::new(Mutex::new(inside.collect())), ..self.calm() }
    }

    pub fn calm(&self) -> Bucket {
        let dice = Dice::new(0);
        dice.calm_down();
        Bucket { files: self.files.clone(), dice }
    }

    /// Spoils the newest manifest of some shard, if there is one.
    pub fn damage(&self) -> bool {
        let mut files = self.files.lock().unwrap();
        let newest = files.iter_mut().rfind(|(path, _)| path.contains("/checkpoints/"));
        newest.map(|(_, content)| content.truncate(50)).is_some()
    }

    fn call<'a, T: Send>(&'a self, effect: impl FnOnce(&mut Files) -> T + Send + 'a) -> Reply<'a, T> {
        let wait =
            || std::future::poll_fn(|_| if self.dice.one_in(4) { Poll::Pending } else { Poll::Ready(()) });
        let may_fail = || {
            if self.dice.mishap(80, "store failed") {
                Err(StateError::Storage("away".to_owned()))
            } else {
                Ok(())
            }
        };
        Box::pin(async move {
            wait().await;
            may_fail()?;
            let outcome = effect(&mut self.files.lock().unwrap());
            wait().await;
            may_fail().map(|()| outcome)
        })
    }
}

impl Backend for Bucket {
    fn get<'a>(&'a self, path: &'a str) -> Reply<'a, Option<Bytes>> {
        self.call(move |files| files.get(path).cloned().map(Bytes::from))
    }

    fn put<'a>(&'a self, path: &'a str, bytes: Vec<u8>, only_if_new: bool) -> Reply<'a, bool> {
        self.call(move |files| {
            (!only_if_new || !files.contains_key(path))
                .then(|| files.insert(path.to_owned(), bytes))
                .is_some()
        })
    }

    fn delete<'a>(&'a self, path: &'a str) -> Reply<'a, ()> {
        self.call(move |files| drop(files.remove(path)))
    }

    fn list<'a>(&'a self, folder: &'a str) -> Reply<'a, Vec<String>> {
        self.call(move |files| {
            let inside = files
                .range(format!("{folder}/")..)
                .map_while(|(path, _)| path.strip_prefix(folder)?.strip_prefix('/'));
            inside.map(str::to_owned).collect()
        })
    }
}
