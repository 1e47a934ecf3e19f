"""The order of a graph's nodes, and the connections that carry the previous step's output."""

from collections.abc import Collection, Sequence
from graphlib import CycleError, TopologicalSorter

from snnexp.errors import InputError, build_unknown_name_error
from snnexp.networks.classifiers.nir_graph import Edge, Graph

Neighbours = dict[str, list[str]]


def sort_nodes(graph: Graph) -> list[str]:
    """Return the nodes that affect the output, which is last. Each follows one of its sources."""
    successors = _list_successors(graph.nodes, graph.edges)
    predecessors = _list_successors(graph.nodes, [(post, pre) for pre, post in graph.edges])
    ends = []
    for kind, neighbours in ("Input", predecessors), ("Output", successors):
        names = [k for k, node in graph.nodes.items() if node.kind == kind and not neighbours[k]]
        if len(names) != 1:
            raise InputError(f"The graph must have one {kind} node; got {len(names)}: {names}.")
        ends += names
    reached, used = _list_postorder(ends[0], successors), _list_postorder(ends[1], predecessors)
    if unreached := set(used) - set(reached):
        raise InputError(f"No path leads from the input to the node {min(unreached)}.")
    return [*(name for name in reversed(reached) if name in used[:-1]), ends[1]]


def sort_acyclic(names: Sequence[str], edges: Collection[Edge], problem: str) -> list[str]:
    """Return `names` with each after its sources, or raise an error that ends with `problem`."""
    sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(names, ()))
    for pre, post in edges:
        if pre in names and post in names:
            sorter.add(post, pre)
    try:
        return list(sorter.static_order())
    except CycleError as error:
        raise InputError(f"The cycle {' -> '.join(error.args[1])} {problem}") from None


def find_feedback(
    graph: Graph, neurons: list[str], instant: list[Edge], node_order: Sequence[str]
) -> set[Edge]:
    """Return those of the `instant` connections between `neurons` that need a delay of one step.

    Such a connection lies on a cycle without a delay. It leads back to the node through which all
    input enters that cycle, or to an earlier node of `node_order`.
    """
    for name in set(node_order) - set(neurons):
        raise build_unknown_name_error("neuron node in network.node_order", name, neurons)
    start, feedback = sort_nodes(graph)[0], set()
    successors = _list_successors(graph.nodes, graph.edges)
    instant_successors = _list_successors(neurons, instant)
    for post in neurons:
        downstream = _list_postorder(post, instant_successors)
        bypassing = set(_list_postorder(start, successors | {post: []})) - {post}
        later = node_order[node_order.index(post) :] if post in node_order else ()
        for pre in (pre for pre in downstream if post in instant_successors[pre]):
            if pre in later if later and pre in node_order else pre not in bypassing:
                feedback.add((pre, post))
    problem = (
        "has several entry points and no delay, so its order of updates is undefined. List its "
        "nodes in that order as network.node_order."
    )
    sort_acyclic(neurons, [edge for edge in instant if edge not in feedback], problem)
    return feedback


def _list_successors(names: Collection[str], edges: Collection[Edge]) -> Neighbours:
    successors: Neighbours = {name: [] for name in names}
    for pre, post in sorted(edges):  # exporters list edges in a random order
        successors[pre].append(post)
    return successors


def _list_postorder(start: str, neighbours: Neighbours) -> list[str]:
    """Return the nodes that `start` reaches, in the post-order of a depth-first search."""
    order, visited, stack = [], {start}, [(start, iter(neighbours[start]))]
    while stack:
        if (neighbour := next((k for k in stack[-1][1] if k not in visited), None)) is None:
            order.append(stack.pop()[0])
        else:
            visited.add(neighbour)
            stack.append((neighbour, iter(neighbours[neighbour])))
    return order
