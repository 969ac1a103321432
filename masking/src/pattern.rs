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
    // nearest meaning that masks no less. `^` is then the start of each line too.
    translate(pattern, ["(?mR:^)", "(?mR:$)"])
}

/// A regex that reads as a rule's does, except that `^` and `$` are only the ends of the text.
pub fn regex(pattern: &str) -> Result<Pattern, String> {
    translate(pattern, ["^", "$"])
}

/// Whether a rule's regex takes words with `\w`, and so only those in ASCII.
pub fn takes_only_ascii_words(pattern: &str) -> bool {
    fn is_word(item: &ClassSetItem) -> bool {
        match item {
            ClassSetItem::Perl(class) => class.kind == ClassPerlKind::Word && !class.negated,
            ClassSetItem::Union(union) => {
                let is_wider = |item: &ClassSetItem| match item {
                    ClassSetItem::Range(range) => !range.end.c.is_ascii(),
                    other => matches!(other, ClassSetItem::Unicode(_)),
                };
                union.items.iter().any(is_word) && !union.items.iter().any(is_wider)
            }
            _ => false,
        }
    }
    fn has_word(ast: &Ast, is_repeated: bool) -> bool {
        match ast {
            Ast::ClassPerl(class) => is_repeated && is_word(&ClassSetItem::Perl((**class).clone())),
            Ast::ClassBracketed(class) => {
                is_repeated
                    && !class.negated
                    && matches!(&class.kind, ast::ClassSet::Item(item) if is_word(item))
            }
            Ast::Repetition(repetition) => {
                let is_fixed = matches!(
                    repetition.op.kind,
                    ast::RepetitionKind::Range(ast::RepetitionRange::Exactly(_))
                        | ast::RepetitionKind::ZeroOrOne
                );
                has_word(&repetition.ast, is_repeated || !is_fixed)
            }
            Ast::Group(group) => has_word(&group.ast, is_repeated),
            Ast::Concat(all) => all.asts.iter().any(|ast| has_word(ast, is_repeated)),
            Ast::Alternation(any) => any.asts.iter().any(|ast| has_word(ast, is_repeated)),
            _ => false,
        }
    }
    ast::parse::Parser::new().parse(pattern).is_ok_and(|ast| has_word(&ast, false))
}

fn translate(pattern: &str, anchors: [&'static str; 2]) -> Result<Pattern, String> {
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
    let Ok(mut rewrites) = ast::visit(&ast, JavaMeanings(Vec::new(), anchors));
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
/// It is told what `^` and `$` should become.
struct JavaMeanings(Vec<(ast::Span, String)>, [&'static str; 2]);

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
                    AssertionKind::StartLine => self.1[0],
                    AssertionKind::EndLine => self.1[1],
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
