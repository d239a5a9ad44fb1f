//! Self and Children of each function, and the trees of its callers and callees.

use std::sync::Arc;

use perfql_profile::call_tree::{
    Call, Cut, Direction, ROOT, StackWeight, Weight, WeightedBuilder, WeightedStacks, WeightedTree,
};

use super::Code;

/// The sums of one function within one command (`comm`).
#[derive(Clone, Debug)]
pub struct FunctionSums {
    pub comm: u32,
    pub function: u32,
    pub children: f64,
    pub own: f64,
    /// The outermost calls of the function.
    calls: Vec<Call>,
}

/// A node of a tree that is being browsed.
#[derive(Clone)]
pub struct Branch {
    tree: Arc<WeightedTree>,
    node: u32,
}

impl Branch {
    /// The node's function index, or `None` at the root, which stands for all stacks.
    pub fn function(&self) -> Option<u32> {
        (self.node != ROOT).then(|| self.tree.frame(self.node))
    }

    pub fn weight(&self) -> f64 {
        self.tree.total(self.node).first()
    }

    /// The node's children, heaviest first.
    pub fn branches(&self) -> impl Iterator<Item = Branch> {
        self.tree.children.get(self.node).iter().map(|&node| Branch { tree: self.tree.clone(), node })
    }
}

pub struct Sums {
    pub code: Arc<Code>,
    pub comms: Vec<String>,
    /// Sorted by Children, descending.
    pub functions: Vec<FunctionSums>,
    /// The denominator of percentages.
    pub total: f64,
    /// Grouped by index into `comms`.
    stacks: WeightedStacks,
}

impl Sums {
    pub(super) fn new(code: Arc<Code>, comms: Vec<String>, stacks: WeightedStacks, total: Option<f64>) -> Sums {
        let (mut functions, mut own) = (Vec::new(), vec![0.0; code.functions.len()]);
        for (comm, range) in stacks.groups() {
            for stack in &stacks.all[range.clone()] {
                own[stacks.tree.node(stack.stack).frame as usize] += stack.weight.first();
            }
            functions.extend(stacks.outermost_calls(range, Some).into_iter().map(|(function, calls)| {
                let (children, own) = (stacks.total(&calls).first(), std::mem::take(&mut own[function as usize]));
                FunctionSums { comm, function, children, own, calls }
            }));
        }
        let name = |it: &FunctionSums| (&code.functions[it.function as usize].name, &comms[it.comm as usize]);
        functions.sort_by(|a, b| {
            b.children.total_cmp(&a.children).then(a.own.total_cmp(&b.own)).then_with(|| name(a).cmp(&name(b)))
        });
        Sums { total: total.unwrap_or(stacks.all.iter().sum::<Weight>().first()), code, comms, functions, stacks }
    }

    /// Builds the tree of a function's callees or callers. With recursion, callees start at the outermost call and
    /// callers at the innermost. `only_own` keeps the stacks that end in the function, and shows them whole as callees.
    pub fn tree_of(&self, function: &FunctionSums, direction: Direction, only_own: bool) -> Branch {
        let (source, mut builder, cut) = (&self.stacks, WeightedBuilder::default(), &mut Cut::default());
        let is_call = |frame| frame == function.function;
        let calls = function.calls.iter().map(|&call| (call.node, &source.all[source.through(call)]));
        let is_kept = |stack: &&StackWeight| !only_own || is_call(source.tree.node(stack.stack).frame);
        let stacks = calls.clone().flat_map(|(_, stacks)| stacks).filter(is_kept);
        match direction {
            Direction::Callees if only_own => {
                let base = builder.nodes.child(ROOT, function.function);
                builder.add_callees(base, source, [(ROOT, &Vec::from_iter(stacks.copied())[..])], cut, Some);
            }
            Direction::Callees => builder.add_callees(ROOT, source, calls, cut, Some),
            Direction::Callers => {
                let innermost = stacks.filter_map(|stack| source.up_to_innermost(stack, is_call));
                builder.add_callers(ROOT, &source.tree, innermost, cut, Some);
            }
        }
        if builder.nodes.tree.node_count() == 1 {
            builder.nodes.child(ROOT, function.function);
        }
        // The function is the root's only child.
        self.branch(builder, ROOT + 1)
    }

    /// The call tree of one command, or of all commands.
    pub fn stacks_of(&self, comm: Option<&str>) -> Branch {
        let (source, mut builder) = (&self.stacks, WeightedBuilder::default());
        let wanted = source.groups().filter(|(group, _)| comm.is_none_or(|comm| self.comms[*group as usize] == comm));
        builder.add_callees(
            ROOT,
            source,
            wanted.map(|(_, range)| (ROOT, &source.all[range])),
            &mut Cut::default(),
            Some,
        );
        self.branch(builder, ROOT)
    }

    fn branch(&self, builder: WeightedBuilder, node: u32) -> Branch {
        let mut tree = builder.finish();
        tree.sort_children(|function| &self.code.functions[function as usize].name);
        Branch { tree: Arc::new(tree), node }
    }
}
