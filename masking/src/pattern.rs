//! Regular expressions that read as they do in Java, and match in linear time.

use std::convert::Infallible;
use std::ops::Range;

use regex_automata::Input;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::meta::Regex;
use regex_syntax::ast::{self, AssertionKind, Ast, ClassPerl, ClassPerlKind, ClassSetItem};
use regex_syntax::hir::{Hir, HirKind};

use crate::stencil::Stencil;

const LONGEST_PATTERN: usize = 64 << 10;
/// One search is linear, but each may read on to the end of a value. So once a value has had this
/// many matches, what further searches read is counted, and may be this many times its length.
const MOST_READINGS: usize = 32;
/// What they may read beyond that, so that no short value is refused.
const SPARE_READING_BYTES: usize = 64 << 10;

#[derive(Clone, Debug)]
pub struct Pattern {
    pub regex: Regex,
    /// As the regex library reads it.
    pub(crate) text: String,
    /// The same pattern, in a form that can be stepped through.
    stepper: DFA,
    /// Where each group lies in a match, if that never varies. A search for groups is much slower.
    pub(crate) fixed_groups: Option<Vec<Range<usize>>>,
    /// Only with fixed groups.
    pub(crate) stencil: Option<Stencil>,
}

impl Pattern {
    /// How many bytes a search reads before it is sure of its match.
    fn reach(&self, cache: &mut Cache, input: &Input) -> usize {
        let rest = &input.haystack()[input.start()..];
        let mut state = self.stepper.start_state_forward(cache, input).ok();
        let sure = rest.iter().position(|&byte| {
            state = state.and_then(|state| self.stepper.next_state(cache, state, byte).ok());
            state.is_some_and(|state| state.is_dead())
        });
        sure.unwrap_or(rest.len())
    }
}

/// Keeps a run of searches in one text from taking quadratic time.
#[derive(Default)]
pub struct Effort {
    searches: usize,
    read: usize,
}

impl Effort {
    /// Whether the next search may be made. `stepping` is scratch space for this pattern.
    #[inline]
    pub fn allows(&mut self, pattern: &Pattern, stepping: &mut Option<Cache>, input: &Input) -> bool {
        self.searches += 1;
        if self.searches > MOST_READINGS {
            self.read += pattern.reach(stepping.get_or_insert_with(|| pattern.stepper.create_cache()), input);
        }
        self.read <= MOST_READINGS * input.haystack().len() + SPARE_READING_BYTES
    }
}

pub(crate) fn compile(pattern: &str) -> Result<Pattern, String> {
    // Java's `$` also matches before a final line break. Matching before every line break is the
    // nearest meaning that masks no less.
    translate(pattern, "(?mR:$)")
}

/// A regex that reads as a rule's does, except that `$` is only the end of the text.
pub fn regex(pattern: &str) -> Result<Pattern, String> {
    translate(pattern, "$")
}

fn translate(pattern: &str, dollar: &'static str) -> Result<Pattern, String> {
    if pattern.len() > LONGEST_PATTERN {
        return Err(format!(
            "it is longer than {} KiB; put a list of words in a dictionary",
            LONGEST_PATTERN >> 10
        ));
    }
    let ast = ast::parse::Parser::new().parse(pattern).map_err(|error| {
        let hint = match error.kind() {
            ast::ErrorKind::UnsupportedLookAround => {
                "; match the surroundings in groups and put them back with `$1`"
            }
            _ => "",
        };
        let column = error.span().start.column;
        format!("{} at character {column}{hint}", error.kind())
    })?;
    let Ok(mut rewrites) = ast::visit(&ast, JavaMeanings(Vec::new(), dollar));
    rewrites.sort_by_key(|(span, _)| std::cmp::Reverse(span.start.offset));
    let mut pattern = pattern.to_owned();
    for (span, text) in rewrites {
        pattern.replace_range(span.start.offset..span.end.offset, &text);
    }
    let regex = Regex::new(&pattern).map_err(|error| match error.syntax_error() {
        Some(regex_syntax::Error::Translate(error)) => error.kind().to_string(),
        _ if error.size_limit().is_some() => {
            "it is too large to compile; use smaller counts in `{}`".to_owned()
        }
        _ => error.to_string(),
    })?;
    let config = DFA::config().skip_cache_capacity_check(true).unicode_word_boundary(true);
    let stepper = DFA::builder().configure(config).build(&pattern).map_err(|error| error.to_string())?;
    let hir = regex_syntax::parse(&pattern).ok();
    let fixed_groups = hir.as_ref().and_then(|hir| fixed_groups(hir, regex.captures_len()));
    let stencil = hir.filter(|_| fixed_groups.is_some()).and_then(|hir| Stencil::of(&hir));
    Ok(Pattern { regex, text: pattern, stepper, fixed_groups, stencil })
}

fn fixed_groups(hir: &Hir, count: usize) -> Option<Vec<Range<usize>>> {
    let pieces = if let HirKind::Concat(pieces) = hir.kind() { pieces } else { std::slice::from_ref(hir) };
    let (mut groups, mut at) = (vec![None; count], 0);
    for piece in pieces {
        let length = piece
            .properties()
            .minimum_len()
            .filter(|least| Some(*least) == piece.properties().maximum_len())?;
        if let HirKind::Capture(group) = piece.kind() {
            *groups.get_mut(group.index as usize)? = Some(at..at + length);
        }
        at += length;
    }
    groups[0] = Some(0..at);
    groups.into_iter().collect()
}

/// Collects the pieces whose default meaning here differs from Java's, each with its replacement.
/// It is told what `$` should become.
struct JavaMeanings(Vec<(ast::Span, String)>, &'static str);

impl JavaMeanings {
    fn class(&mut self, class: &ClassPerl) {
        let name = match class.kind {
            ClassPerlKind::Digit => "digit",
            ClassPerlKind::Space => "space",
            ClassPerlKind::Word => "word",
        };
        let not = if class.negated { "^" } else { "" };
        self.0.push((class.span, format!("[{not}[:{name}:]]")));
    }
}

impl ast::Visitor for JavaMeanings {
    type Output = Vec<(ast::Span, String)>;
    type Err = Infallible;

    fn finish(self) -> Result<Self::Output, Infallible> {
        Ok(self.0)
    }

    fn visit_pre(&mut self, ast: &Ast) -> Result<(), Infallible> {
        match ast {
            Ast::ClassPerl(class) => self.class(class),
            Ast::Assertion(assertion) => {
                let text = match assertion.kind {
                    AssertionKind::WordBoundary => r"(?-u:\b)",
                    AssertionKind::NotWordBoundary => r"(?-u:\B)",
                    AssertionKind::EndLine => self.1,
                    _ => return Ok(()),
                };
                self.0.push((assertion.span, text.to_owned()));
            }
            _ => {}
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Infallible> {
        if let ClassSetItem::Perl(class) = item {
            self.class(class);
        }
        Ok(())
    }
}
