//! DataFusion ignores the `w` in `OVER (w ORDER BY x)`, and resolves named windows only in the select list. This
//! replaces every window name with its definition.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, NamedWindowDefinition, NamedWindowExpr, OrderBy, Select, WindowSpec, WindowType,
};

use crate::clauses::visit_own_exprs;
use crate::statement::normalized;

/// Fails with the name of a window that is not defined.
pub(crate) fn spell_out(select: &mut Select, order_by: Option<&mut OrderBy>) -> Result<(), Ident> {
    let mut known: Vec<(String, WindowSpec)> = Vec::new();
    for NamedWindowDefinition(name, definition) in &select.named_window {
        let window = match definition.clone() {
            NamedWindowExpr::NamedWindow(base) => WindowType::NamedWindow(base),
            NamedWindowExpr::WindowSpec(spec) => WindowType::WindowSpec(spec),
        };
        known.push((normalized(name), whole(window, &known)?));
    }
    let outcome = visit_own_exprs(select, order_by, &mut |expr| {
        if let Expr::Function(function) = expr
            && let Some(window) = function.over.take()
        {
            function.over = Some(WindowType::WindowSpec(
                whole(window, &known).map_or_else(ControlFlow::Break, ControlFlow::Continue)?,
            ));
        }
        ControlFlow::Continue(())
    });
    outcome.break_value().map_or(Ok(()), Err)
}

fn whole(window: WindowType, known: &[(String, WindowSpec)]) -> Result<WindowSpec, Ident> {
    let find = |name: Ident| known.iter().find(|it| it.0 == normalized(&name)).map(|it| it.1.clone()).ok_or(name);
    match window {
        WindowType::NamedWindow(name) => find(name),
        WindowType::WindowSpec(WindowSpec { window_name: Some(name), partition_by, order_by, window_frame }) => {
            let base = find(name)?;
            Ok(WindowSpec {
                window_name: None,
                partition_by: [base.partition_by, partition_by].concat(),
                order_by: [base.order_by, order_by].concat(),
                window_frame: window_frame.or(base.window_frame),
            })
        }
        WindowType::WindowSpec(spec) => Ok(spec),
    }
}
