//! `INFO latencystats` and `INFO keysizes`.

use super::report::Report;
use crate::types::Type;

pub fn latencystats(report: &mut Report) {
    let percentiles = &report.config.latency_tracking_info_percentiles.0;
    if !report.config.latency_tracking || percentiles.is_empty() {
        return;
    }
    let all = report.node.stats.durations();
    for command in report.catalog.rows() {
        if let Some(durations) = &all[command.id] {
            let value = |&percent: &f64| {
                format!(
                    "p{percent}={:.3}",
                    durations.percentile(percent) as f64 / 1000.0
                )
            };
            let values: Vec<_> = percentiles.iter().map(value).collect();
            report.field(
                &format!("latency_percentiles_usec_{}", command.name),
                values.join(","),
            );
        }
    }
}

/// The least size in a class.
fn label(class: usize) -> String {
    match class.checked_sub(1) {
        None => "0".into(),
        Some(power) => format!("{}{}", 1 << (power % 10), ["", "K", "M", "G"][power / 10]),
    }
}

pub fn keysizes(report: &mut Report) {
    let types = [
        (Type::String, "strings_sizes"),
        (Type::List, "lists_items"),
        (Type::Set, "sets_items"),
        (Type::SortedSet, "zsets_items"),
        (Type::Hash, "hashes_items"),
    ];
    for (number, db) in report.totals.dbs.iter().enumerate() {
        for (kind, name) in types {
            let counts = db.sums.sizes.iter().map(|counts| counts[kind as usize]);
            let values: Vec<_> = counts
                .enumerate()
                .filter(|&(_, count)| count > 0)
                .map(|(class, count)| format!("{}={count}", label(class)))
                .collect();
            if !values.is_empty() {
                report.field(&format!("db{number}_distrib_{name}"), values.join(","));
            }
        }
    }
}
