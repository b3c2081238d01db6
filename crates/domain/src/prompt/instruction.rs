//! Telling a template's instruction from the frame around its row, as `Ticket: {{text}}` is.
//!
//! Worked examples repeat only the frame, and a rule is added to the instruction.

use super::template::{Template, placeholder};

/// A longer text beside a placeholder is no caption or tag.
const CAPTION_BYTES: usize = 40;

impl Template {
    /// The instruction as it is sent, and the frame.
    pub fn parted(&self) -> (String, Template) {
        let (gaps, names) = (self.gaps(), Vec::from_iter(self.placeholders()));
        if names.is_empty() {
            return (String::new(), self.clone());
        }
        let (mut instruction, mut frame) = (Vec::new(), String::new());
        for (at, gap) in gaps.iter().enumerate() {
            let start = if at > 0 { closing_end(gap) } else { 0 };
            let end = if at < names.len() { caption_start(gap) } else { gap.len() };
            match gap.get(start..end).map(str::trim).filter(|text| text.len() > CAPTION_BYTES) {
                Some(text) => {
                    instruction.push(Template(text.into()).prose());
                    let parting = if (1..names.len()).contains(&at) { "\n\n" } else { "" };
                    frame.extend([&gap[..start], parting, &gap[end..]]);
                }
                None => frame += gap,
            }
            frame.extend(names.get(at).map(|name| placeholder(name)));
        }
        (instruction.join("\n\n"), Template(frame))
    }

    /// With these lines at the end of all that precedes the row's frame.
    pub fn with_lines(&self, lines: &str) -> Template {
        let cut = match &self.gaps()[..] {
            [lead, _, ..] => caption_start(lead),
            _ => self.0.len(),
        };
        let (instruction, frame) = self.0.split_at(cut);
        let parted = |text: &str, by| if text.is_empty() { "" } else { by };
        let instruction = instruction.trim_end();
        Template(
            [instruction, parted(instruction, "\n"), lines, parted(frame, "\n\n"), frame].concat(),
        )
    }

    /// Whether it is more than a frame.
    pub fn instructs(&self) -> bool {
        self.prose().trim().len() > CAPTION_BYTES
    }
}

/// Where the caption of the placeholder that follows begins: on its line, or else the one above.
fn caption_start(gap: &str) -> usize {
    let text = gap.strip_suffix('\n').filter(|it| it.ends_with([':', '：', '>', '"', '`']));
    let text = text.unwrap_or(gap);
    let after = |mark: &str| text.rfind(mark).map(|at| at + mark.len());
    let start = ["\n", ". ", "? ", "。", "？"].into_iter().filter_map(after).max().unwrap_or(0);
    if text.len() - start <= CAPTION_BYTES { start } else { gap.len() }
}

/// Where the mark ends that closes the placeholder before: a quote, or a tag on the next line.
fn closing_end(gap: &str) -> usize {
    let line = gap.strip_prefix('\n').unwrap_or(gap);
    let word = line.split(char::is_whitespace).next().unwrap_or_default();
    let closes = word.starts_with("</") || !word.contains(char::is_alphanumeric);
    if closes && !word.is_empty() { gap.len() - line.len() + word.len() } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULE: &str = "Sort the ticket into billing, delivery or account.";

    #[test]
    fn the_frame_keeps_captions_and_tags_and_no_instruction() {
        for (template, frame) in [
            ("RULE\n\nTicket: {{text}}\nTopic:", "Ticket: {{text}}\nTopic:"),
            ("RULE Ticket: {{text}}", "Ticket: {{text}}"),
            ("RULE\n{{text}}", "{{text}}"),
            ("RULE\n<ticket>\n{{text}}\n</ticket>", "<ticket>\n{{text}}\n</ticket>"),
            ("Ticket: \"{{text}}\"\n\nRULE", "Ticket: \"{{text}}\""),
            ("From: {{from}}\nRULE\nText: {{text}}", "From: {{from}}\n\nText: {{text}}"),
        ] {
            let parted = Template(template.replace("RULE", RULE)).parted();
            assert_eq!(parted, (RULE.into(), Template(frame.into())), "{template}");
        }
        let short = Template("Topic of {{text}}?".into());
        assert_eq!(short.parted(), (String::new(), short.clone()));
    }

    #[test]
    fn lines_go_between_the_instruction_and_the_frame() {
        let added = |text: &str| Template(text.into()).with_lines("- a").0;
        assert_eq!(added("Sort it.\n\nTicket: {{text}}"), "Sort it.\n- a\n\nTicket: {{text}}");
        assert_eq!(added("Sort it.\n"), "Sort it.\n- a");
        assert_eq!(added("{{text}}"), "- a\n\n{{text}}");
    }
}
