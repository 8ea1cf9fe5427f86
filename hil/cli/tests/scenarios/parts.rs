//! Models that are made for a test, around the operator of a compiled one.

use edgerun_core::{CustomCall, CustomNode, CustomOperator};
use edgerun_edgetpu::OPERATOR_NAME;
use edgerun_session::Model;
use edgerun_test_support::{ModelBuilder, OpCode};

/// A model that so far has only the compiled operator of `model`, with that operator's inputs and outputs.
pub fn start_with_operator_of(model: &Model) -> (ModelBuilder, [Vec<i32>; 2]) {
    let graph = edgerun_model::Model::parse(model.bytes()).unwrap().subgraph(0).unwrap();
    let mut operators = (0..graph.operator_count()).map(|index| graph.operator(index).unwrap());
    let operator = operators.find(|operator| operator.code == OpCode::Custom(OPERATOR_NAME)).unwrap();
    let mut builder = ModelBuilder::default();
    let mut copy = |index| {
        let tensor = graph.tensor(index).unwrap();
        builder.tensor(tensor.element, &Vec::from_iter(tensor.shape.iter()))
    };
    let inputs = Vec::from_iter(operator.inputs.iter().map(|index| copy(index as u32)));
    let outputs = Vec::from_iter(operator.outputs.iter().map(copy));
    builder.custom(OPERATOR_NAME, operator.custom_options.bytes, &inputs, &outputs);
    (builder, [inputs, outputs])
}

/// `model` without its CPU operators.
pub fn bare(model: &Model) -> Model {
    let (builder, [inputs, outputs]) = start_with_operator_of(model);
    Model::from_bytes(builder.finish(&inputs, &outputs)).unwrap()
}

/// A CPU operator.
pub struct Operator<F> {
    pub name: &'static str,
    pub state_length: usize,
    pub invoke: F,
}

impl<F: Fn(CustomCall)> CustomOperator for Operator<F> {
    fn name(&self) -> &str {
        self.name
    }

    fn prepare(&self, node: &mut CustomNode) -> Result<(), &'static str> {
        node.request_state(self.state_length);
        Ok(())
    }

    fn invoke(&self, call: CustomCall) -> Result<(), &'static str> {
        (self.invoke)(call);
        Ok(())
    }
}
