"""sttm against its peers, each set up as its own users would. Every function yields table rows."""

import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from numpyro.infer import MCMC, NUTS, init_to_value

import sttm
from benchmarks import protocol
from benchmarks.timing import Row, cycle, side_by_side
from sttm.model import marginal_model
from sttm.model.counts import count
from sttm.model.likelihood import sequence_log_likelihoods, state_probabilities
from sttm.samplers import BlockedGibbs, CollapsedGibbs
from sttm.validation.convergence import load_arviz

BURN_IN = 100


def against_tomotopy(name, corpus):
    """Each sampler runs from its own start. Fixed priors are tomotopy's defaults."""
    import tomotopy

    for topics in (50, 200):
        lda = tomotopy.LDAModel(k=topics, alpha=0.1, eta=0.01, seed=0)
        lda.optim_interval = 0
        for sequence in corpus.to_ids():
            for document in filter(None, sequence):
                lda.add_doc([corpus.vocabulary[word] for word in document])
        lda.train(BURN_IN, workers=1)
        fixed = sttm.STTM(protocol.STATES, topics, alpha=0.1, beta=0.01, gamma=0.1)
        collapsed = CollapsedGibbs(fixed).start(corpus, 0, 0)
        for _ in range(BURN_IN):
            collapsed.sweep()
        model = sttm.STTM(protocol.STATES, topics)
        fit = sttm.fit(model, corpus, num_chains=1, num_warmup=2, num_samples=BURN_IN)

        # tomotopy works out its likelihood at each call, so a call makes several sweeps.
        def peer(lda=lda):
            lda.train(10, workers=1)

        def sweeps(chain=collapsed):
            for _ in range(10):
                chain.sweep()

        scale = 1e8 / corpus.num_tokens
        draws = cycle(BlockedGibbs(model).restore(corpus, fit.records[0].snapshot), least=200)
        before, own = side_by_side(peer, sweeps, repeats=3) * scale
        yield Row(f"Collapsed sweep, K {topics}", name, own, before, "ns a token")
        own, after = side_by_side(partial(fit.resume, draws), peer, repeats=1) * scale
        other = (before + after) / 2
        yield Row(f"Default draw, K {topics}", name, own * 10 / draws, other, "ns a token")


def against_nuts():
    """Seconds for each effective draw of the slowest quantity, leaving out both warm-ups.

    NUTS starts at the planted mode, since it cannot search for it.
    """
    model = sttm.STTM(6, 8, alpha=0.5, beta=0.1, gamma=0.5)
    truth = sttm.simulate(
        model, num_words=300, num_sequences=150, sequence_length=20, document_length=10
    )
    corpus = truth.corpus

    def cost(draws, seconds):
        pi, emissions = np.asarray(draws["pi"]), np.asarray(draws["theta"] @ draws["phi"])
        quantities = {
            "likelihood": [
                sequence_log_likelihoods(corpus, *x).sum() for x in zip(pi, emissions, strict=True)
            ],
            "staying": np.trace(pi[:, :-1], axis1=1, axis2=2),
            "transition purity": (pi**2).sum(axis=(1, 2)),
            "word purity": (emissions**2).sum(axis=(1, 2)),
            "commonest word": emissions[:, :, corpus.word_counts.argmax()].mean(axis=1),
        }
        dataset = xr.Dataset({key: (("chain", "draw"), [x]) for key, x in quantities.items()})
        return 1e3 * seconds / float(load_arviz().ess(dataset).to_dataarray().min())

    def sample(kernel, num_warmup, num_samples):
        mcmc = MCMC(kernel, num_warmup=num_warmup, num_samples=num_samples, progress_bar=False)
        mcmc.warmup(jax.random.key(0), corpus)
        jax.block_until_ready(mcmc.post_warmup_state)
        began = time.perf_counter()
        mcmc.run(jax.random.key(1), corpus)
        draws = jax.block_until_ready(mcmc.get_samples())
        return cost(draws, time.perf_counter() - began)

    mean = count(corpus, truth.s, truth.z, 6, 8).posterior_mean(truth.priors)
    start = init_to_value(values=mean._replace(pi=mean.pi[0])._asdict())
    ours = sample(BlockedGibbs(model, keep=("pi", "theta", "phi")), 500, 4000)
    with jax.enable_x64():
        peer = sample(NUTS(marginal_model(model), init_strategy=start), 150, 150)
    yield Row(
        "Least ESS, against NUTS", "30,000 simulated tokens", ours, peer, "ms an effective draw"
    )


def against_hmmlearn(name, path):
    """How long EM runs depends much on its start, so this is the median of five."""
    rows = [_from_one_start(name, path, seed) for seed in range(5)]
    rows.sort(key=lambda row: row.other / row.ours)
    low, high = (f"{row.other / row.ours:.0f}" for row in (rows[0], rows[-1]))
    yield rows[2]._replace(measure=f"{rows[2].measure}; other starts give {low} to {high}")


def _from_one_start(name, path, seed):
    """EM runs until three iterations bring no better held-out perplexity."""
    from hmmlearn.hmm import MultinomialHMM
    from threadpoolctl import threadpool_limits

    class Smoothed(MultinomialHMM):
        def _compute_log_likelihood(self, bags):
            # hmmlearn's own calls SciPy for each state, which is most of its time. The
            # multinomial coefficient is the same in every state, and so changes no estimate.
            return bags @ np.log(self.emissionprob_).T

        def _do_mstep(self, stats):
            stats["obs"] += 0.1
            super()._do_mstep(stats)

    training, held_out, _ = protocol.split(path)
    bags = np.zeros((training.num_documents, training.num_words), int)
    np.add.at(bags, (training.token_documents, training.words), 1)
    hmm = Smoothed(
        protocol.STATES, n_iter=1, random_state=seed, startprob_prior=1.3, transmat_prior=1.3
    )
    seconds, history = 0.0, []
    while len(history) < 4 or min(history) in history[-3:]:
        with threadpool_limits(1):  # One core, like sttm's chain.
            began = time.perf_counter()
            hmm.fit(bags, training.sequence_lengths)
            seconds += time.perf_counter() - began
        hmm.init_params = ""
        pi = np.vstack([hmm.transmat_, hmm.startprob_])
        # Rounded, so that hmmlearn is not charged for gains that nobody would wait for.
        history.append((round(protocol.perplexity(held_out, pi, hmm.emissionprob_), 1), seconds))
    target, peer = min(history)
    ours = protocol.default_time_to(target, training, held_out, 0)
    return Row(f"Time to hmmlearn's best perplexity ({target})", name, ours, peer, "s")


def against_dynamax(name, corpus):
    """dynamax gets float32, sequences padded in advance, and compiled code."""
    from dynamax.hidden_markov_model import hmm_smoother

    chain = BlockedGibbs(sttm.STTM(protocol.STATES, protocol.TOPICS)).start(corpus, 0, 1)
    chain.sweep()
    mean = chain.counts().posterior_mean(chain.priors())
    pi, emissions = mean.pi[0], mean.emissions
    shape = corpus.num_sequences, int(corpus.sequence_lengths.max())
    slots = np.flatnonzero(np.arange(shape[1]) < corpus.sequence_lengths[:, None])
    arguments = jax.device_put((pi, emissions, corpus.words, slots[corpus.token_documents]))

    @jax.jit
    def smooth(pi, emissions, words, token_slots):
        logs = jax.ops.segment_sum(
            jnp.log(emissions).T[words], token_slots, shape[0] * shape[1], True
        )
        smoother = jax.vmap(lambda logs: hmm_smoother(pi[-1], pi[:-1], logs).smoothed_probs)
        return smoother(logs.reshape(*shape, -1))

    theirs = np.asarray(smooth(*arguments)).reshape(-1, len(emissions))[slots]
    np.testing.assert_allclose(state_probabilities(corpus, pi, emissions), theirs, atol=1e-3)
    ours, peer = 1e3 * side_by_side(
        lambda: state_probabilities(corpus, pi, emissions),
        lambda: smooth(*arguments).block_until_ready(),
    )
    yield Row("State probabilities, against dynamax", name, ours, peer, "ms")
