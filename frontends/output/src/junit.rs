//! JUnit's XML, as Jenkins takes it.

/// Drops the count of skipped tests from the root of `report`. quick-junit writes one, and junit-10.xsd refuses it.
pub fn junit_for_jenkins(mut report: String) -> String {
    const ATTRIBUTE: &str = " skipped=\"";
    if let Some(start) = report.find(ATTRIBUTE)
        && let Some(digits) = report[start + ATTRIBUTE.len()..].find('"')
    {
        report.replace_range(start..=start + ATTRIBUTE.len() + digits, "");
    }
    report
}
