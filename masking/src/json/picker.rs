//! Finds the same few members in one object after another.

use super::{Layout, members};
use crate::Rejection;

#[derive(Clone, Copy)]
enum Place {
    Root,
    /// With its index among the names.
    Wanted(usize),
    /// With its depth.
    Other(usize),
}

#[derive(Clone)]
pub struct Picker {
    names: Vec<String>,
    layout: Layout<Place>,
}

impl Picker {
    /// No two `names` are the same.
    pub fn new(names: Vec<String>) -> Picker {
        Picker { names, layout: Layout::default() }
    }

    /// Validates `text` and puts the value of each name that it has in `found`, which starts empty.
    /// Of duplicates the last counts. Returns false if it is valid JSON but no object.
    pub fn pick<'a>(&mut self, text: &'a str, found: &mut [&'a str]) -> Result<bool, Rejection> {
        let fits = self.layout.read(text, |cursor, place| match *place {
            Place::Root => false,
            Place::Other(depth) => cursor.skip_value(depth).is_ok(),
            Place::Wanted(index) => cursor.take_value(1).map(|value| found[index] = value).is_ok(),
        });
        if fits {
            return Ok(true);
        }
        found.fill("");
        let index = |name: &str| self.names.iter().position(|wanted| wanted == name);
        let is_object =
            members(text, |name, value| index(&name.decode()).into_iter().for_each(|at| found[at] = value))?;
        self.layout.learn(text, Place::Root, |place, name| match *place {
            Place::Root => Some(index(name).map_or(Place::Other(1), Place::Wanted)),
            Place::Wanted(_) => None,
            Place::Other(depth) => Some(Place::Other(depth + 1)),
        });
        Ok(is_object)
    }
}
