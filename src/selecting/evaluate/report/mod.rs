//! The results of `evaluate`, as text, JSON or a page.

mod chart;
mod page;
mod tables;

use std::io::{self, Write};

use serde::Serialize;

use crate::selecting::evaluate::Evaluation;
use crate::selecting::evaluate::mutants::Census;
use crate::selecting::evaluate::promise::Promise;
use crate::text;

/// The index among the budgets of the one that the conclusion is about.
const HEADLINE_BUDGET: usize = 2;

#[derive(Serialize)]
pub struct EvaluationReport {
    pub hard: bool,
    pub mutants: Option<Census>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confidence: Option<Promise>,
    #[serde(skip)]
    pub is_whole_suite: bool,
    #[serde(flatten)]
    pub evaluation: Evaluation,
}

impl EvaluationReport {
    pub fn text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}", self.setting().join("\n"))?;
        for section in tables::sections(self) {
            write!(out, "\n{}\n{}", section.title, section.text)?;
        }
        write!(out, "\nReliability growth\n{}", chart::draw(&self.evaluation))?;
        writeln!(out, "\n{}", self.conclusion())
    }

    pub fn json(&self, out: &mut dyn Write) -> io::Result<()> {
        crate::text::write_json(out, self)
    }

    pub fn html(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(page::render(self).as_bytes())
    }

    /// What was measured, in a sentence or two.
    fn setting(&self) -> Vec<String> {
        let Evaluation { tests, faults, entity, repetitions, random_profiles, .. } =
            self.evaluation;
        let faults = text::count(faults, if self.hard { "hard fault" } else { "fault" });
        let over =
            text::count(repetitions, if random_profiles { "random profile" } else { "seed" });
        let tests = text::count(tests, "test");
        let mut sentences = Vec::new();
        sentences.extend(self.mutants.as_ref().map(|census| format!("{census}.")));
        sentences.push(format!("{faults} and {tests}, ranked by {entity}; means over {over}."));
        sentences
    }

    /// Sums up the results in one plain sentence.
    pub fn conclusion(&self) -> String {
        if let Some(promise) = &self.confidence {
            return format!(
                "At a confidence of {}, {} of {} are caught ({}), with {} of the tests that run them.",
                text::percent(promise.promised.chance()),
                promise.caught,
                text::count(promise.faults, "faulty edit"),
                text::percent(promise.achieved.share),
                text::percent(promise.tests.share),
            );
        }
        let Evaluation { tests, faults, .. } = self.evaluation;
        let subject = self.evaluation.subject();
        let caught = subject.measures.budgets[HEADLINE_BUDGET];
        let noun = if self.mutants.is_some() { "mutant" } else { "fault" };
        let faults = text::count(faults, format!("{}{noun}", if self.hard { "hard " } else { "" }));
        let suite_catches =
            if self.is_whole_suite { "the whole suite catches" } else { "the chosen tests catch" };
        format!(
            "With a {percent}% budget ({} of {}), {} catches {} of the {faults} that {suite_catches}, \
             against {} for a random {percent}%.",
            caught.tests,
            text::count(tests, "test"),
            subject.strategy,
            text::percent(caught.share),
            text::percent(self.evaluation.by_chance[HEADLINE_BUDGET].share),
            percent = caught.percent,
        )
    }
}
