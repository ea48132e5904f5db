//! Kernels with far more live values, constants and addresses than any machine has registers.

use lanefuse::Type;
use lanefuse_tests::differential::choices::{any_broadcast, any_shape, any_type};
use lanefuse_tests::differential::{Case, Data, Dice, Layout, Place, campaign};

fn any_vector(dice: &mut Dice, ty: Type, length: usize) -> Data {
    let layout = Layout::dense(&[length], Place::any(dice));
    Data::mixed(dice, ty, layout, 500)
}

#[test]
fn hundreds_of_live_values() {
    campaign(8, |dice| {
        let (ty, count) = (any_type(dice), dice.between(20, 200));
        let wide = dice.pick(&["f32", "f64", "i32", "i16"]);
        let mut source = String::new();
        for k in 0..count {
            let value = match dice.between(0, 49) {
                0 => format!("{wide}(sin(f32(a)*{k}e3)*9)"),
                _ => format!("{wide}(a)*{k} + {wide}(b)"),
            };
            source += &format!("let v{k} = {value}; let m{k} = v{k} < {k}; ");
        }
        // Each value is used on the way up and again on the way down, so all are live in between.
        source += "let t = v0; ";
        for (step, k) in (0..count).chain((0..count).rev()).enumerate() {
            let last = if step == 0 { "t".into() } else { format!("t{}", step - 1) };
            source += &format!("let t{step} = where(m{k}, {last} + v{k}, v{k} - {last}); ");
        }
        source += &format!("out = t{};", 2 * count - 1);
        let length = dice.between(70, 300);
        let [a, b] = [ty, any_type(dice)].map(|ty| any_vector(dice, ty, length));
        Case::new(source).with("a", a).with("b", b).check(dice)
    });
}

#[test]
fn hundreds_of_operands() {
    campaign(8, |dice| {
        let shape = any_shape(dice, 2, 300);
        let (count, is_dense) = (dice.between(20, 250), dice.one_in(2));
        let mut case = Case::default();
        let mut terms = Vec::new();
        for k in 0..count {
            let own = if dice.one_in(4) { any_broadcast(dice, &shape) } else { shape.clone() };
            let layout =
                if is_dense { Layout::dense(&own, Place::AtEnd) } else { Layout::any(dice, &own) };
            let ty = any_type(dice);
            case = case.with(&format!("x{k}"), Data::mixed(dice, ty, layout, usize::MAX));
            case.scalars.push((format!("s{k}"), (dice.real() as f32).into()));
            terms.push(format!("f32(x{k})*s{k}"));
            if dice.one_in(4) {
                case.source += &format!("y{k} = f32(x{k}) + f32(x{}); ", dice.between(0, k));
            }
        }
        case.source += &format!("total = {};", terms.join(" + "));
        case.check(dice)
    });
}

#[test]
fn dozens_of_sibling_reductions() {
    campaign(4, |dice| {
        let shape = [dice.between(2, 70), dice.between(17, 200)];
        let axis = dice.pick(&["", ", axis=0", ", axis=1"]);
        let statement = |k| {
            let reduction = dice.pick(&["sum", "max", "var", "argmin"]);
            format!("y{k} = {reduction}(abs(x - {k}){axis}); ")
        };
        let source: String = (0..24).map(statement).collect();
        let x = Data::mixed(dice, Type::F32, Layout::dense(&shape, Place::AtEnd), usize::MAX);
        Case::new(source).with("x", x).check(dice)
    });
}
