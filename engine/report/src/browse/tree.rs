//! Self and Children of each function, and the trees of its callers and callees.

use std::sync::Arc;

use perfql_profile::call_tree::{Copies, Direction, ROOT, Weight, WeightedBuilder, WeightedTree};

use super::Code;

/// The sums of one function within one command (`comm`).
#[derive(Clone, Debug)]
pub struct FunctionSums {
    pub comm: u32,
    pub function: u32,
    pub children: f64,
    pub own: f64,
    /// `top` is the tree node of `comm`. `calls` are the nodes of the function's outermost calls.
    top: u32,
    calls: Vec<u32>,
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
    /// The root has one child for each command, whose frame is an index into `comms`.
    tree: WeightedTree,
}

impl Sums {
    pub(super) fn new(code: Arc<Code>, comms: Vec<String>, tree: WeightedTree, total: Option<f64>) -> Sums {
        let (mut functions, mut own) = (Vec::new(), vec![0.0; code.functions.len()]);
        for &top in tree.children.get(ROOT) {
            tree.children.walk(top, (), |node, ()| {
                if node != top {
                    own[tree.frame(node) as usize] += tree.own(node).first();
                }
                Some(())
            });
            functions.extend(tree.outermost_calls(top, |function| function).into_iter().map(|(function, calls)| {
                let (children, own) = (
                    calls.iter().map(|&call| tree.total(call).first()).sum(),
                    std::mem::take(&mut own[function as usize]),
                );
                FunctionSums { comm: tree.frame(top), function, children, own, top, calls }
            }));
        }
        let name = |it: &FunctionSums| (&code.functions[it.function as usize].name, &comms[it.comm as usize]);
        functions.sort_by(|a, b| {
            b.children.total_cmp(&a.children).then(a.own.total_cmp(&b.own)).then_with(|| name(a).cmp(&name(b)))
        });
        Sums { total: total.unwrap_or(tree.total(ROOT).first()), code, comms, functions, tree }
    }

    /// Builds the tree of a function's callees or callers. With recursion, callees start at the outermost call and
    /// callers at the innermost. `only_own` keeps the stacks that end in the function, and shows them whole as callees.
    pub fn tree_of(&self, function: &FunctionSums, direction: Direction, only_own: bool) -> Branch {
        let (source, mut builder) = (&self.tree, WeightedBuilder::default());
        let is_call = |frame| frame == function.function;
        let own = |node| if only_own && !is_call(source.frame(node)) { Weight::ZERO } else { source.own(node) };
        let frame_of = |node| (node != function.top).then(|| source.frame(node));
        match direction {
            Direction::Callees if only_own => {
                let (base, mut copies) = (builder.nodes.child(ROOT, function.function), Copies::default());
                for (stack, weight) in source.innermost_calls(&function.calls, is_call, own) {
                    let node = builder.nodes.copy(&source.tree, stack, base, &mut copies, frame_of);
                    builder.add(node, weight);
                }
            }
            Direction::Callees => {
                function.calls.iter().for_each(|&call| builder.add_callees(source, call, ROOT, own, |node| node))
            }
            Direction::Callers => builder.add_callers(
                &source.tree,
                source.innermost_calls(&function.calls, is_call, own),
                ROOT,
                0.0,
                frame_of,
            ),
        }
        let node = builder.nodes.child(ROOT, function.function);
        self.branch(builder, node)
    }

    /// The call tree of one command, or of all commands.
    pub fn stacks_of(&self, comm: Option<&str>) -> Branch {
        let (source, mut builder) = (&self.tree, WeightedBuilder::default());
        let is_wanted = |top: &&u32| comm.is_none_or(|comm| self.comms[source.frame(**top) as usize] == comm);
        for &outermost in source.children.get(ROOT).iter().filter(is_wanted).flat_map(|&top| source.children.get(top)) {
            builder.add_callees(source, outermost, ROOT, |node| source.own(node), |node| node);
        }
        self.branch(builder, ROOT)
    }

    fn branch(&self, builder: WeightedBuilder, node: u32) -> Branch {
        let mut tree = builder.finish();
        tree.sort_children(|function| &self.code.functions[function as usize].name);
        Branch { tree: Arc::new(tree), node }
    }
}
