//! `redbaton doctor`: the library's findings, laid out.

use anstyle::AnsiColor;
use redbaton::doctor::{self, Finding, Severity};
use serde_json::json;

use crate::args::Output;
use crate::exit::{self, Exit, Outcome};
use crate::server;
use crate::stdout::{BOLD, print, print_json};
use crate::text::printable;

pub(crate) async fn run(url: Option<&str>, output: Output) -> Outcome {
    let findings = doctor::examine(server::shared(url)?).await;
    match output.json {
        true => print_json(&findings.iter().map(to_json).collect::<Vec<_>>())?,
        false => print(&report(&findings))?,
    }
    if findings.iter().any(|finding| finding.severity == Severity::Failure) {
        return Err(Exit::failed(exit::FAILED, "locking cannot work"));
    }
    Ok(())
}

fn report(findings: &[Finding]) -> String {
    let mut text = String::new();
    for group in findings.chunk_by(|a, b| a.server == b.server) {
        if let Some(server) = &group[0].server {
            text += &format!("\n{BOLD}{}{BOLD:#}\n", printable(server));
        }
        for Finding { severity, check, message, advice, .. } in group {
            let (word, colour) = verdict(*severity);
            let (style, message) = (colour.on_default(), printable(message));
            text += &format!("{style}{word:7}{style:#}  {check:12}  {message}\n");
            if let Some(advice) = advice {
                text += &format!("{:23}fix: {}\n", "", printable(advice));
            }
        }
    }
    text
}

fn to_json(finding: &Finding) -> serde_json::Value {
    json!({
        "severity": verdict(finding.severity).0,
        "check": finding.check,
        "server": finding.server,
        "message": finding.message,
        "advice": finding.advice,
    })
}

fn verdict(severity: Severity) -> (&'static str, AnsiColor) {
    match severity {
        Severity::Ok => ("ok", AnsiColor::Green),
        Severity::Warning => ("warning", AnsiColor::Yellow),
        Severity::Failure => ("failure", AnsiColor::Red),
    }
}
