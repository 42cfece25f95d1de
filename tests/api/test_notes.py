import sttm
from sttm.validation.agreement import adjusted_rand_index


def test_channels_and_steps_find_the_states_where_the_plain_model_finds_kinds():
    notes = sttm.simulate_notes(40)
    truth = notes.pop("true_state").factorize()[0]

    def score(**options):
        corpus = sttm.read_corpus(notes, **options)
        fit = sttm.fit(sttm.STTM(4, 4), corpus, num_chains=1, num_warmup=100, num_samples=40)
        return adjusted_rand_index(truth[fit.states()["row"]], fit.states()["state"].to_numpy())

    assert score(channel="kind", step="1D") > 0.8
    assert score() < 0.4
