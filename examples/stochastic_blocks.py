"""A stochastic block model of an undirected graph, with a chance of an edge for each two blocks.

    sttm check examples/stochastic_blocks.py
    sttm check examples/stochastic_blocks.py --conditionals wrong_conditionals

The model is that of Nowicki and Snijders (2001), "Estimation and prediction for stochastic
blockstructures", with its parameters integrated out. The wrong derivation takes its counts from the
symmetric adjacency matrix, and so counts each pair within a block twice.
"""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import betaln

K, ALPHA, EDGE, GAP = 3, 0.75, 0.5, 2.0


def model(adjacency):
    shares = numpyro.sample("shares", dist.Dirichlet(jnp.full(K, ALPHA)))
    eta = numpyro.sample("eta", dist.Beta(EDGE, GAP).expand([K, K]).to_event(2))  # upper half used
    with numpyro.plate("node", len(adjacency)):
        z = numpyro.sample("z", dist.Categorical(shares))
    u, v = np.triu_indices(len(adjacency), 1)
    chance = eta[jnp.minimum(z[u], z[v]), jnp.maximum(z[u], z[v])]
    with numpyro.plate("pair", len(u)):
        numpyro.sample("edges", dist.Bernoulli(chance), obs=adjacency[u, v])


def block(values, i, adjacency, halves=True):
    members = np.eye(K)[values["z"]]
    members[i] = 0
    sizes = members.sum(0)
    twice = 1 + halves * np.eye(K)
    edges = members.T @ adjacency @ members / twice
    gaps = (np.outer(sizes, sizes) - np.diag(sizes)) / twice - edges
    # In block k, node i adds its edges and gaps with each block l to the cell (k, l).
    own = adjacency[i] @ members
    gain = betaln(EDGE + edges + own, GAP + gaps + sizes - own) - betaln(EDGE + edges, GAP + gaps)
    return {"shares": np.log(sizes + ALPHA), "eta": gain.sum(1)}


def graph(nodes, edges):
    adjacency = np.zeros((nodes, nodes), int)
    adjacency[tuple(np.transpose(edges))] = 1
    return (adjacency + adjacency.T,)


conditionals = {"z": block}
wrong_conditionals = {"z": partial(block, halves=False)}
log_weights = True
cases = [graph(3, [(0, 1)]), graph(5, [(0, 1), (0, 2), (1, 2), (2, 3)])]
