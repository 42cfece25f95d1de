import sttm


def test_chats_are_seeded_and_already_in_reading_order():
    chats = sttm.simulate_chats(30)
    assert chats.equals(sttm.simulate_chats(30))
    assert not chats.equals(sttm.simulate_chats(30, seed=1))
    assert (chats["sequence"].nunique(), chats["true_state"].nunique()) == (30, 6)
    assert sttm.read_corpus(chats).texts.tolist() == chats["text"].tolist()
