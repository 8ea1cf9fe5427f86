//! A parity run as JUnit XML: a case for each device's work, for each output, and for the layers.

use quick_junit::{Report, TestSuite};

use super::report::ParityReport;
use crate::junit;
use crate::terminal::printable;

pub fn render(report: &ParityReport) -> String {
    let case = |name: String, passed: bool, message: String| junit::case(&report.model, &name, passed, &message);
    let (mut whole, mut devices) = (Report::new("edgerun parity"), TestSuite::new("devices"));
    let shares = report.devices.iter().map(|device| &device.share);
    devices.add_test_cases(
        shares.map(|share| case(format!("{} runs the model", share.device), share.operators > 0, share.to_string())),
    );
    devices.add_test_cases(report.interruption().map(|fault| case("all inputs are compared".into(), false, fault)));
    whole.add_test_suite(devices);
    for comparison in &report.comparisons {
        let (title, mut suite) = (comparison.title(), TestSuite::new(printable(&comparison.title())));
        let outputs = comparison.outputs.iter().enumerate();
        suite.add_test_cases(outputs.map(|(index, output)| {
            case(format!("{title}: output {index} {}", output.name), output.passed, output.summary())
        }));
        suite.add_test_cases(
            comparison
                .layer_verdict()
                .map(|verdict| case(format!("{title}: layers"), comparison.layers_pass(), verdict)),
        );
        whole.add_test_suite(suite);
    }
    edgerun_output::junit_for_jenkins(whole.to_string().expect("a string takes any text"))
}
