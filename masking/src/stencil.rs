//! Many regexes only say which characters an identifier has in each place. A value that is exactly
//! such an identifier is recognised without a search.

use regex_syntax::hir::{Class, Hir, HirKind, Look};

const LONGEST: usize = 64;

/// For each place, whether each byte may stand there.
#[derive(Clone, Debug)]
pub(crate) struct Stencil(Vec<[bool; 256]>);

impl Stencil {
    pub fn of(hir: &Hir) -> Option<Stencil> {
        let mut pieces =
            if let HirKind::Concat(pieces) = hir.kind() { pieces } else { std::slice::from_ref(hir) };
        // These hold at the ends of any text.
        if let [first, rest @ ..] = pieces
            && matches!(first.kind(), HirKind::Look(Look::Start | Look::StartCRLF))
        {
            pieces = rest;
        }
        if let [rest @ .., last] = pieces
            && matches!(last.kind(), HirKind::Look(Look::End | Look::EndCRLF))
        {
            pieces = rest;
        }
        let mut stencil = Stencil(Vec::new());
        pieces.iter().try_for_each(|piece| stencil.add(piece)).map(|()| stencil)
    }

    fn add(&mut self, hir: &Hir) -> Option<()> {
        match hir.kind() {
            HirKind::Literal(text) => text.0.iter().try_for_each(|own| self.add_place(|byte| byte == *own)),
            HirKind::Class(Class::Unicode(class)) => self.add_place(|byte| {
                byte.is_ascii()
                    && class.iter().any(|range| (range.start()..=range.end()).contains(&byte.into()))
            }),
            HirKind::Repetition(repeat) if repeat.max == Some(repeat.min) => {
                (0..repeat.min).try_for_each(|_| self.add(&repeat.sub))
            }
            HirKind::Capture(group) => self.add(&group.sub),
            HirKind::Concat(pieces) => pieces.iter().try_for_each(|piece| self.add(piece)),
            _ => None,
        }
    }

    fn add_place(&mut self, takes: impl Fn(u8) -> bool) -> Option<()> {
        (self.0.len() < LONGEST).then(|| self.0.push(std::array::from_fn(|byte| takes(byte as u8))))
    }

    /// If so, the regex matches all of `text`. If not, it still may match.
    #[inline]
    pub fn fits(&self, text: &str) -> bool {
        text.len() == self.0.len()
            && self.0.iter().zip(text.bytes()).fold(true, |all, (place, byte)| all & place[usize::from(byte)])
    }
}

#[test]
fn a_text_fits_only_if_the_regex_matches_all_of_it() {
    let texts = Vec::from_iter((0..6_usize.pow(4)).map(|number| {
        String::from_iter((0..4).map(|place| ["", "1", "a", "A", "é", "\n"][number / 6_usize.pow(place) % 6]))
    }));
    let patterns = [
        r"^(\d)\d{2}$",
        r"(?i)a\d",
        r"é(\d)",
        r"(?:a\d){2}",
        r"[^a]{2}",
        r"\d\b\d",
        r"\d+",
        r"a|1a",
        r"a$a",
        r"^^\s1",
    ];
    let fitting = patterns.map(|text| {
        let pattern = crate::pattern::compile(text).unwrap();
        let fitting = texts.iter().filter(|text| pattern.stencil.as_ref().is_some_and(|it| it.fits(text)));
        fitting
            .inspect(|it| assert_eq!(pattern.regex.find(it).unwrap().range(), 0..it.len(), "{text}"))
            .count()
            > 0
    });
    assert_eq!(fitting, [true, true, true, true, false, false, false, false, false, false]);
}
