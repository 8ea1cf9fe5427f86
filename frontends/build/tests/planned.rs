//! Plans that are made on the host.

use edgerun_build::{Needs, Planning};
use edgerun_core::{Error, Interpreter, OperatorSet, Target};
use edgerun_test_support::generated;

fn rubbish(length: usize) -> Vec<u128> {
    vec![u128::MAX / 5; length.div_ceil(16)]
}

#[test]
fn a_plan_made_beforehand_runs_as_one_made_on_the_spot_and_both_sizes_are_exact() {
    for model in generated().into_iter().filter(|model| !model.needs_session()) {
        let needs = Needs::of(&model.bytes).unwrap();
        let [small, large] = [Planning::AtBuild, Planning::OnDevice].map(|planning| needs.arena_bytes(planning));
        let [mut plan, mut workspace, mut arena] = [needs.plan().len(), small, large].map(rubbish);
        let [plan, workspace, arena] =
            [&mut plan, &mut workspace, &mut arena].map(|words| bytemuck::cast_slice_mut::<_, u8>(words));
        plan.copy_from_slice(needs.plan());
        let bare = needs.stripped_operators();
        let [bare, whole] = [&bare, needs.operators()].map(OperatorSet::new);

        let too_short = [
            Interpreter::planned(&model.bytes, bare, plan, &mut workspace[..small - 1]).err(),
            Interpreter::new(&model.bytes, whole, Target::small(), &mut arena[..large - 1]).err(),
        ];
        assert_eq!(
            too_short,
            [small, large].map(|needed| Some(Error::ArenaTooSmall { needed, available: needed - 1 }))
        );
        assert!(Interpreter::new(&model.bytes, bare, Target::small(), arena).is_err());

        let mut planned = Interpreter::planned(&model.bytes, bare, plan, &mut workspace[..small]).unwrap();
        let mut fresh = Interpreter::new(&model.bytes, whole, Target::small(), &mut arena[..large]).unwrap();
        for step in &model.steps {
            for interpreter in [&mut planned, &mut fresh] {
                for (index, input) in step.inputs.iter().enumerate() {
                    interpreter.input_mut(index).unwrap().copy_from_slice(&input.0);
                }
                interpreter.invoke().unwrap();
            }
            assert!(
                (0..step.outputs.len()).all(|index| planned.output(index) == fresh.output(index)),
                "{}",
                model.name
            );
        }
    }
}
