//! Telephone numbers. They have no check digit, so only a way of writing that other numbers lack,
//! or a word such as "phone" before them, tells them apart.

use phonenumber::metadata::DATABASE;

use super::Found;
use super::cue::{self, Cues, List, Names};
use super::digits::{self, Spacing, is_joined_to_more, run};
use super::words::Words;

static CUES: Cues = Cues {
    sure: Words::new(
        "phone phones phonenumber telephone cellphone tel mobile cell fax call dial sms msisdn whatsapp telefon \
        电话 手机 致电 传真 座机",
    ),
    likely: Words::new(
        "phonenumbers phoneno phonenum homephone workphone mobilephone telephones mobiles mobileno mob landline \
        telefono telefonos telefone telefones telefonnummer telefonu rufnummer handy handynummer mobil mobilnummer \
        festnetz movil celular cellulare portable telemovel telefoon telefoonnummer mobiel gsm tlf tfno telf \
        телефон телефона телефоны тел моб мобильныи 電話 手機 致電 傳真 座機 联系方式 聯絡方式 聯繫方式 携帯 전화 휴대폰 연락처",
    ),
    vague: Words::new("mobile mobil movil cell call dial sms portable handy mob gsm 致电 致電"),
};
/// E.164's limit.
const MOST_DIGITS: usize = 15;
const MOST_GROUPS: usize = 8;

#[derive(Clone, Copy, Default)]
struct Written<'a> {
    /// From the `+` or the opening bracket, if there is one.
    text: &'a str,
    groups: &'a [usize],
    digits: usize,
    /// Whether another number stands a space away.
    among_numbers: bool,
}

/// The longest number whose first digit is at `first`.
pub(super) fn at(text: &str, first: usize, names: Names, list: &List) -> Option<Found> {
    let (bytes, before) = (text.as_bytes(), &text[..first]);
    let start = first - ["(+", "+", "("].iter().find(|it| before.ends_with(**it)).map_or(0, |it| it.len());
    let touches_word = bytes[..start].last().is_some_and(u8::is_ascii_alphanumeric);
    let (mut groups, mut digits, mut next, mut is_usual) = ([0; MOST_GROUPS], 0, first, true);
    let (mut sure, mut likely, mut cued, mut pointed_to) = (None, None, None, None);
    for count in 1..=MOST_GROUPS {
        groups[count - 1] = run(bytes, next);
        digits += groups[count - 1];
        let end = next + groups[count - 1];
        if end == next || digits > MOST_DIGITS {
            break;
        }
        // A bracket that is not closed inside the number is around it.
        let start = start + usize::from(bytes[start] == b'(' && !text[start..end].contains(')'));
        let extended = end + extension(&bytes[end..]);
        let ends_well = !bytes.get(extended).is_some_and(u8::is_ascii_alphanumeric);
        if digits >= 7 && ends_well && !is_joined_to_more(bytes, &(start..end)) {
            let among_numbers = matches!(bytes[..start], [.., b'0'..=b'9', b' '])
                || matches!(bytes[end..], [b' ', b'0'..=b'9', ..]);
            let written =
                Written { text: &text[start..end], groups: &groups[..count], digits, among_numbers };
            let mut is_cued =
                || *cued.get_or_insert_with(|| cue::precedes(&CUES.sure, text, start, names.own));
            let mut is_pointed_to =
                || *pointed_to.get_or_insert_with(|| CUES.point_to(text, list.head(text, start), names));
            if !written.is_another_kind() {
                if !touches_word && written.is_plainly_a_phone() || is_cued() {
                    *if is_usual { &mut sure } else { &mut likely } = Some(start..extended);
                } else if !touches_word && written.is_assigned() || is_pointed_to() {
                    likely = Some(start..extended);
                }
            }
        }
        let separators = [" - ", ") ", " (", ")-", " ", "-", ".", "(", ")", "/"];
        let usual = separators.iter().find(|it| text[end..].starts_with(**it)).map_or(0, |it| it.len());
        let rare = digits::separator(bytes, end).filter(|(_, spacing)| *spacing == Spacing::Rare);
        next = end + usual;
        if run(bytes, next) == 0 {
            // A number that is whole at the end of its line does not go on in the next.
            let length =
                rare.map(|(length, _)| length).or(digits::line_break(&bytes[next..]).map(|it| usual + it));
            let Some(length) =
                length.filter(|_| (likely.is_none() || digits < 10) && !text[start..end].contains('.'))
            else {
                break;
            };
            (next, is_usual) = (end + length, false);
        }
    }
    sure.map(Found::Sure).or(likely.map(Found::Likely))
}

/// The length of an extension such as `x123`.
fn extension(bytes: &[u8]) -> usize {
    let marker = ["x", " x", " ext. ", " ext "].iter().find(|it| bytes.starts_with(it.as_bytes()));
    let with_digits =
        marker.map(|it| (it.len(), run(bytes, it.len()))).filter(|(_, digits)| (1..=6).contains(digits));
    with_digits.map_or(0, |(marker, digits)| marker + digits)
}

impl Written<'_> {
    /// A date, a decimal or an IP address.
    fn is_another_kind(&self) -> bool {
        let (dots, spaced) =
            (self.text.matches('.').count(), self.text.split(' ').next().unwrap_or_default());
        match self.groups {
            [4, 2, 2, ..] | [1 | 2, 1 | 2, 4, ..] if self.text.starts_with(|c: char| c.is_ascii_digit()) => {
                spaced.contains(['-', '.', '/'])
                    && (self.groups[0] < 4 || matches!(&self.text[..2], "19" | "20"))
            }
            [_, _] => dots == 1 && !(self.text.starts_with('+') && self.groups[0] <= 3 && self.digits >= 11),
            [..=3, ..=3, ..=3, ..=3] => dots == 3,
            _ => false,
        }
    }

    fn is_plainly_a_phone(&self) -> bool {
        let Written { text, groups, digits, among_numbers } = *self;
        let grouped = groups.len() > 1;
        match text.trim_start_matches('(').as_bytes() {
            [b'+', b'1'..=b'9', ..] => digits >= if grouped { 9 } else { 11 },
            _ if self.is_north_american() => true,
            _ if text.starts_with('(') => {
                matches!(groups, [2..=5, 2..=8, 2..=8, ..] | [3..=5, 6..=9]) && (8..=12).contains(&digits)
            }
            _ if among_numbers || !grouped || text.contains(['/', '(', ')']) => false,
            // The trunk prefix of most countries, and their international one.
            [b'0', b'1'..=b'9', ..] => {
                (10..=12).contains(&digits) && groups[0] <= 5 && groups.iter().all(|it| *it >= 2)
            }
            [b'0', b'0', b'1'..=b'9', ..] => digits >= 12 && groups[0] <= 5,
            _ => false,
        }
    }

    /// Whether it has a `+`, and a country's numbering plan has such a number.
    fn is_assigned(&self) -> bool {
        let Some(number) = self.text.trim_start_matches('(').strip_prefix('+') else { return false };
        let number = number.replace(|c: char| !c.is_ascii_digit(), "");
        (1..=3).any(|length| {
            let (code, national) = number.split_at(length);
            let plans = code
                .parse::<u16>()
                .ok()
                .filter(|_| !code.starts_with('0'))
                .and_then(|it| DATABASE.by_code(&it));
            plans.into_iter().flatten().any(|plan| {
                let kinds = plan.descriptors();
                let personal = [
                    kinds.fixed_line(),
                    kinds.mobile(),
                    kinds.voip(),
                    kinds.personal_number(),
                    kinds.pager(),
                ];
                let shared = [
                    kinds.toll_free(),
                    kinds.premium_rate(),
                    kinds.shared_cost(),
                    kinds.uan(),
                    kinds.voicemail(),
                ];
                personal.into_iter().chain(shared).flatten().any(|kind| kind.is_match(national))
            })
        })
    }

    /// Three, three and four digits. With spaces alone they could be any three numbers.
    fn is_north_american(&self) -> bool {
        let national = match self.groups {
            [3, 3, 4] => Some(self.text),
            [1, 3, 3, 4] => self.text.strip_prefix('1'),
            [3, 3, 3, 4] => self.text.strip_prefix("001"),
            _ => None,
        };
        national.map(|it| it.trim_start_matches([' ', '-', '.', '('])).is_some_and(|it| {
            it.starts_with(|c| matches!(c, '2'..='9')) && it.contains(['-', '.', ')']) && !it.contains('/')
        })
    }
}
