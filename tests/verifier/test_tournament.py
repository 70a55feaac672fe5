import math
import random

import pytest

from proxy.verifier.tournament import adaptive_bouts, adaptive_tournament, pivot_tournament, ranking


def judge_of(qualities, bias=0.0):
    played = []

    async def play(bouts):
        played.extend(bouts)
        return [(qualities[bout.a] + bias, qualities[bout.b]) for bout in bouts]

    return play, played


async def test_a_match_is_a_soft_win():
    play, _ = judge_of([0.9, 0.2], bias=0.05)
    win = 1 / (1 + math.exp(-0.7))
    assert await pivot_tournament(2, play) == pytest.approx([win, 1 - win])


@pytest.mark.parametrize("count", [2, 3, 5, 8, 16])
async def test_no_pair_is_judged_twice_and_everyone_meets_the_pivots(count):
    play, played = judge_of([index / count for index in range(count)])
    await pivot_tournament(count, play, repeats=1, seed=count)
    pairs = [frozenset(bout[:2]) for bout in played]
    assert len(pairs) == len(set(pairs))
    assert sum(sum(index in pair for pair in pairs) == count - 1 for index in range(count)) >= 2


@pytest.mark.parametrize("count", [3, 5, 8, 16, 33])
@pytest.mark.parametrize("seed", range(3))
async def test_adaptive_finds_the_best_through_a_strong_bias_on_half_the_bouts(count, seed):
    qualities = random.Random(seed).sample([0.3] * (count - 2) + [0.4, 0.55], count)
    play, played = judge_of(qualities, bias=0.4)
    scores = await adaptive_tournament(count, play, bouts=adaptive_bouts(count), seed=seed)
    pivot_play, pivot_played = judge_of(qualities, bias=0.4)
    await pivot_tournament(count, pivot_play, seed=seed)
    assert qualities[ranking(scores)[0]] == 0.55
    assert len(set(played)) == len(played) <= len(pivot_played) / 2


async def test_adaptive_stops_when_one_leads_clearly():
    play, played = judge_of([0.1] * 7 + [0.95])
    assert ranking(await adaptive_tournament(8, play, bouts=100))[0] == 7
    assert len(played) == 8


async def test_adaptive_spends_later_bouts_on_the_leaders():
    play, played = judge_of([0.1] * 6 + [0.9, 0.91])
    await adaptive_tournament(8, play, bouts=16)
    assert {index for bout in played[8:] for index in bout[:2]} == {6, 7}


async def test_the_seed_fixes_the_tournament():
    rings = []
    for seed in (1, 1, 2):
        play, played = judge_of([0.5] * 8)
        await pivot_tournament(8, play, seed=seed)
        rings.append(played)
    assert rings[0] == rings[1] != rings[2]
