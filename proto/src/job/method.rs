//! A comparison's methods.

use lathe_domain::invalid::Invalid;
use lathe_workflows::job::method::{Approach, Invocation, Method};

use super::within;
use crate::{schema::checked, v1, word::Word};

pub fn methods(specs: Vec<v1::Method>) -> Result<Vec<Method>, Invalid> {
    let mut methods: Vec<Method> = Vec::new();
    for (index, spec) in specs.into_iter().enumerate() {
        let table = format!("method[{index}]");
        let method = within(&table, method(spec))?;
        if method.name == "baseline" || methods.iter().any(|other| other.name == method.name) {
            let message =
                format!("\"{}\" is taken; give this method a name of its own", method.name);
            return Err(Invalid::new("name", message).within(&table));
        }
        methods.push(method);
    }
    Ok(methods)
}

fn method(spec: v1::Method) -> Result<Method, Invalid> {
    let strategy = v1::Strategy::read("strategy", spec.strategy)?;
    let name = checked(&spec)?.name;
    let bare =
        v1::Method { name: spec.name.clone(), strategy: spec.strategy, ..Default::default() };
    let approach = match strategy {
        Some(strategy) if spec == bare => Approach::Native(strategy),
        Some(_) => {
            let message = "this takes only a name beside it; the rest is for a method's command";
            return Err(Invalid::new("strategy", message));
        }
        None => Approach::External(invocation(spec)?),
    };
    let is_plain = |name: &String| name.chars().all(|c| c.is_alphanumeric() || "-_. ".contains(c));
    let name = name.or(strategy.map(|it| it.to_string())).filter(is_plain);
    let message = "give the method a name of letters, digits, spaces, dots, - and _";
    Ok(Method { name: name.ok_or_else(|| Invalid::new("name", message))?, approach })
}

fn invocation(spec: v1::Method) -> Result<Invocation, Invalid> {
    if spec.command.first().is_none_or(|program| program.trim().is_empty()) {
        let message =
            "give a strategy, or a command like [\"python\", \"-m\", \"lathe.bridges.gepa\"]";
        return Err(Invalid::new("command", message));
    }
    super::plain(&spec)
}
