//! The `rules` strategy: grow the instruction by single lines, which code puts in place.
//!
//! Each line answers one small question, which a model can do that fails at a whole rewrite. The
//! labels are defined first, and all together, since a lone definition draws every row to its label.
//! Later rules each come from one kind of error, and are each measured alone.

use lathe_domain::{
    prompt::{Language, Prompt},
    run::{Cause, Reason},
    text::fold,
};

use super::{
    Candidate, Standing, StepName, reflect,
    round::together,
    study,
    turn::{Proposer, Study, Turn, costs_only_candidates},
};
use crate::{
    design::Design,
    query::Question,
    search::{
        analysis::{Brief, Proposal},
        evidence::{Bucket, Evidence, Likeness, Sample},
        rules::{ByClass, Inquiry, Rule, Topic},
    },
    task::Consult,
    workflow::context::{Break, Context, Flow},
};

const WIDTH: u32 = 3;
/// With more labels, only those that are confused get a definition.
const DEFINED_AT_ONCE: std::ops::RangeInclusive<usize> = 2..=20;

pub(super) struct Rules;

/// What one candidate is to do.
enum Edit {
    /// Each topic with the errors that raised it.
    Add(Vec<(Topic, Vec<Sample>)>),
    Drop(Rule),
}

impl Proposer for Rules {
    fn width(&self) -> u32 {
        WIDTH
    }

    fn has_siblings(&self) -> bool {
        true
    }

    fn study(&self, design: &Design) -> Study {
        let definitions = design.labels.len().min(*DEFINED_AT_ONCE.end()) as u32;
        Study {
            train_rows: design.train.len().min(study::MAX_ROWS),
            optimizer_calls: WIDTH.max(definitions),
        }
    }

    fn propose(&self, cx: &mut Context, turn: &mut Turn, cohort: &mut Vec<Candidate>) -> Flow<()> {
        let (design, parent) = (&turn.search.design, turn.prompt(cx, turn.best.version)?);
        let texts = parent.components_in(design.rewritable).into_iter();
        let (component, text) = texts.max_by_key(|(_, text)| text.len()).unwrap_or_default();
        let is_first = turn.search.past().all(|(_, it)| it.strategy != cohort[0].strategy);
        let edits = if is_first && DEFINED_AT_ONCE.contains(&design.labels.len()) {
            vec![Edit::Add(
                design.labels.iter().map(|it| (Topic::Label(it.clone()), Vec::new())).collect(),
            )]
        } else {
            let evidence = evidence(cx, turn, cohort)?;
            let drop = needless(turn, &text, &evidence);
            let topics =
                Vec::from_iter(evidence.buckets.into_iter().filter_map(|it| topic(turn, it)));
            // A cohort of one drops a rule only if it has none to add.
            let drop = drop.filter(|_| cohort.len() > 1 || topics.is_empty());
            // Any other kind of error would be asked about again, in the same words.
            let confusions = topics.iter().take_while(|it| class_of(&it.0).is_some()).count();
            let leaves_topics = confusions > cohort.len();
            cohort.iter_mut().for_each(|it| it.trace.leaves_topics = leaves_topics);
            let additions = topics.into_iter().map(|topic| Edit::Add(vec![topic]));
            additions
                .take(cohort.len() - usize::from(drop.is_some()))
                .chain(drop.map(Edit::Drop))
                .collect()
        };
        cohort.truncate(edits.len().max(1));
        if edits.is_empty() {
            cohort[0].conclude(Standing::Skipped, cx.now);
        }

        let first = cohort[0].place;
        turn.each(cx, cohort, |cx, candidate| {
            let (edit, key) =
                (&edits[(candidate.place - first) as usize], turn.own_key(candidate, "rule"));
            (candidate.component, candidate.trace.drops_rule) =
                (Some(component.clone()), matches!(edit, Edit::Drop(_)));
            let rules = &mut candidate.trace.rules;
            candidate.steps.run(StepName::Generate, cx, |cx| {
                *rules = match edit {
                    Edit::Add(topics) => {
                        ask(cx, turn, &key, &without_rules(turn, &parent, &component), topics)?
                    }
                    Edit::Drop(rule) => vec![rule.clone()],
                };
                apply(turn, &parent, &component, edit, rules)
            })
        })
    }
}

fn evidence(cx: &mut Context, turn: &mut Turn, cohort: &mut [Candidate]) -> Flow<Evidence> {
    let (best, span) = (turn.best.version, cohort[0].studied.unwrap_or_else(|| study::next(turn)));
    cohort.iter_mut().for_each(|it| (it.analyzed, it.studied) = (Some(best), Some(span)));
    together(StepName::Analyze, cx, cohort, |cx| {
        let tried = turn.measure(cx, best, span)?.experiment;
        cx.scan(&turn.key("evidence"), span, &[tried], || {
            Question::Evidence(turn.search.design.fields.clone())
        })
    })
}

/// A confusion whose rule has lost gets a definition of its label instead, and then nothing more.
/// Any other kind of error is wide enough to be asked about again, with new rows.
fn topic(turn: &Turn, Bucket { likeness, samples, .. }: Bucket) -> Option<(Topic, Vec<Sample>)> {
    let Likeness::Confusion { expected, .. } = &likeness else {
        return Some((Topic::Errors(likeness), samples));
    };
    let label = turn.search.design.labels.iter().find(|label| fold(label) == *expected);
    let tried = turn
        .search
        .past()
        .filter(|(_, it)| it.parent == turn.best.version)
        .flat_map(|(_, it)| &it.trace.rules);
    let mut topics =
        [Topic::Errors(likeness.clone())].into_iter().chain(label.cloned().map(Topic::Label));
    Some((topics.find(|topic| tried.clone().all(|rule| rule.topic != *topic))?, samples))
}

/// A rule of the best's to do without: the one whose label is most often given wrongly, or else the
/// oldest. Each gets one such trial.
fn needless(turn: &Turn, text: &str, evidence: &Evidence) -> Option<Rule> {
    let rules = |drops| {
        let alike = turn.search.past().filter(move |(_, it)| it.trace.drops_rule == drops);
        alike.flat_map(|(_, it)| &it.trace.rules)
    };
    let blame = |rule: &&Rule| -> u32 {
        let favoured = match &rule.topic {
            Topic::Label(label) | Topic::Errors(Likeness::Confusion { expected: label, .. }) => {
                fold(label)
            }
            Topic::Errors(_) => return 0,
        };
        let is_drawn = |it: &&Bucket| match &it.likeness {
            Likeness::Confusion { predicted, .. } => *predicted == favoured,
            _ => false,
        };
        evidence.buckets.iter().filter(is_drawn).map(|bucket| bucket.count).sum()
    };
    let held = rules(false)
        .filter(|rule| rule.cut_from(text).is_some() && rules(true).all(|it| it.line != rule.line));
    held.rev().max_by_key(blame).cloned()
}

/// The prompt as the optimizer is shown it. A small one copies any rule that it sees there.
fn without_rules(turn: &Turn, parent: &Prompt, component: &str) -> Prompt {
    let rules = turn.search.past().flat_map(|(_, candidate)| &candidate.trace.rules);
    let text =
        rules.fold(parent.text_of(component).0, |text, it| it.cut_from(&text).unwrap_or(text));
    parent.with_components([(component.into(), text)].into()).unwrap_or_else(|_| parent.clone())
}

/// The class whose rows the optimizer is shown.
fn class_of(topic: &Topic) -> Option<String> {
    match topic {
        Topic::Label(label) | Topic::Errors(Likeness::Confusion { predicted: label, .. }) => {
            Some(label.clone())
        }
        Topic::Errors(_) => None,
    }
}

/// Asks all the questions at once. One that gets no usable answer costs only its own rule.
fn ask(
    cx: &mut Context,
    turn: &Turn,
    key: &str,
    parent: &Prompt,
    topics: &[(Topic, Vec<Sample>)],
) -> Flow<Vec<Rule>> {
    let design = &turn.search.design;
    let question = || {
        Question::ByClass(
            design.fields.clone(),
            topics.iter().filter_map(|it| class_of(&it.0)).collect(),
        )
    };
    let by_class: ByClass = cx.scan(&format!("{key}/rows"), study::whole(design), &[], question)?;

    let (mut rules, mut failure, mut is_waiting) = (Vec::new(), None, false);
    for (number, (topic, errors)) in topics.iter().enumerate() {
        let key = format!("{key}/{number}");
        if let Some(cause) = cx.failure(&key).filter(costs_only_candidates) {
            failure = Some(cause);
            continue;
        }
        let inquiry = || {
            let of_class = class_of(topic).map(|class| by_class.of(&class)).unwrap_or_default();
            let (rows, others) = match topic {
                Topic::Label(_) if !of_class.is_empty() => (of_class, Vec::new()),
                _ => (errors.clone(), of_class),
            };
            let (brief, hint) =
                (Brief { history: Vec::new(), ..turn.search.brief() }, design.search.hint.clone());
            Consult::Rule(Inquiry {
                brief,
                hint,
                parent: parent.clone(),
                topic: topic.clone(),
                rows,
                others,
            })
        };
        match cx.consult::<String>(&key, inquiry) {
            Err(Break::Waiting) => is_waiting = true,
            sentence => rules.push(Rule::new(topic.clone(), &sentence?)),
        }
    }
    match failure {
        _ if is_waiting => Err(Break::Waiting),
        Some(cause) if rules.is_empty() => Err(Break::Fail(cause)),
        _ => Ok(rules),
    }
}

fn apply(
    turn: &Turn,
    parent: &Prompt,
    component: &str,
    edit: &Edit,
    rules: &[Rule],
) -> Flow<Proposal> {
    let refuse = |message: String| Break::Fail(Cause::new(Reason::InvalidReply, message));
    let (before, language) = (parent.text_of(component), turn.search.design.language);
    let new = rules.iter().filter(|rule| rule.cut_from(&before.0).is_none());
    let lines = Vec::from_iter(new.map(|rule| rule.line.as_str())).join("\n");
    let (text, summary) = match edit {
        Edit::Drop(rule) => {
            let opening = language.pick("Drops a rule:", "删除规则：");
            (rule.cut_from(&before.0).unwrap_or_default(), format!("{opening} {}", &rule.line[2..]))
        }
        Edit::Add(_) if lines.is_empty() => {
            return Err(refuse("the prompt has that rule already".into()));
        }
        Edit::Add(_) => {
            let summary = match (rules.len(), language) {
                (1, _) => {
                    format!("{} {}", language.pick("Adds a rule:", "新增规则："), &lines[2..])
                }
                (many, Language::English) => format!("Defines {many} labels."),
                (many, Language::Chinese) => format!("定义了 {many} 个类别。"),
            };
            (before.with_lines(&lines).0, summary)
        }
    };
    let prompt = parent
        .with_components([(component.into(), text)].into())
        .map_err(|it| refuse(it.to_string()))?;
    match reflect::wishes(turn, parent).max_prompt_chars {
        Some(limit) if prompt.chars() > parent.chars().max(limit as usize) => {
            Err(refuse(format!("the prompt has no room for more within {limit} characters")))
        }
        _ => Ok(Proposal::new(prompt, summary)),
    }
}
