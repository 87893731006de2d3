//! The settings that would change a result in Flink, and that isobar does not honour. Only their defaults are accepted.

use isobar_types::units::parse_duration;

/// Flink emits no watermarks if this is zero. Any other value changes only how soon they come.
const WATERMARK_INTERVAL: &str = "pipeline.auto-watermark-interval";

/// Each key, the values that change nothing, and what to do in place of any other.
const RESULT_CHANGING: [(&str, &[&str], &str); 13] = [
    (
        "table.exec.legacy-cast-behaviour",
        &["DISABLED"],
        "write TRY_CAST where a failed cast should give NULL",
    ),
    ("table.exec.sink.type-length-enforcer", &["IGNORE"], "CAST each such column to its length"),
    ("table.exec.sink.nested-constraint-enforcer", &["IGNORE"], "check the nested values in the query"),
    (
        "table.exec.source.cdc-events-duplicate",
        &["false"],
        "give the table a PRIMARY KEY, which drops repeats",
    ),
    ("table.exec.emit.early-fire.enabled", &["false"], "use a CUMULATE window for early results"),
    ("table.exec.emit.late-fire.enabled", &["false"], FOR_LATE_ROWS),
    ("table.exec.emit.allow-lateness", &[], FOR_LATE_ROWS),
    ("table.exec.sort.default-limit", &["-1"], "write a LIMIT"),
    ("table.column-expansion-strategy", &[""], "name the columns in place of *"),
    ("table.legacy-nested-row-nullability", &["false"], "declare each field's NOT NULL"),
    ("table.sql-dialect", &["default"], "write the script in Flink's own dialect"),
    ("execution.state-recovery.path", &[""], FOR_SAVEPOINTS),
    ("execution.savepoint.path", &[""], FOR_SAVEPOINTS),
];

const FOR_LATE_ROWS: &str = "delay the watermark, or keep late rows with 'errors.late-table'";
const FOR_SAVEPOINTS: &str =
    "give one of isobar's savepoints to --from-savepoint, since Flink's cannot be read";

/// What to do instead, if the setting would change a result.
pub fn refusal(key: &str, value: &str) -> Option<&'static str> {
    if key == WATERMARK_INTERVAL && parse_duration(value).is_ok_and(|interval| interval.is_zero()) {
        return Some("to have no watermarks, SET 'execution.runtime-mode' = 'batch'");
    }
    let (_, harmless, advice) = RESULT_CHANGING.iter().find(|(known, ..)| *known == key)?;
    (!harmless.iter().any(|harmless| value.eq_ignore_ascii_case(harmless))).then_some(advice)
}
