"""Scores by length, code blocks and keywords. It starts at high, so it takes evidence to move it."""

import re

from msgspec import Struct

from proxy.effort.scorers.score import Score, tier_of

DOUBT = 45
EDGE = 600  # characters read at each end, where requests are; it also bounds the time
SHORT = 60
LONG = 1500
_WORD = re.compile(r"[a-z]+")


class _Keywords(Struct, frozen=True):
    reason: str
    points: int
    english: frozenset[str]
    chinese: re.Pattern[str]


def _keywords(reason: str, points: int, english: str, chinese: str) -> _Keywords:
    return _Keywords(reason, points, frozenset(english.split()), re.compile("|".join(chinese.split())))


_KEYWORDS = (
    _keywords(
        "proof or expert keywords",
        30,
        "prove proof theorem lemma derive olympiad deadlock architecture consensus invariant rigorous rigorously",
        "证明 求证 定理 推导 竞赛 死锁 架构 分布式 不变量",
    ),
    _keywords(
        "multi-step keywords",
        15,
        "why debug fix implement refactor design analyze analyse optimize optimise migrate investigate review solve "
        "calculate compute algorithm compare bug failing",
        "为什么 调试 修复 实现 重构 设计 分析 优化 迁移 排查 审查 求解 计算 算法 比较 报错",
    ),
    _keywords(
        "routine keywords",
        -20,
        "hi hello thanks thank translate summarize summarise rephrase rewrite proofread rename typo commit define",
        "你好 谢谢 翻译 总结 摘要 改写 润色 重命名 错别字 提交",
    ),
)


def score_by_keywords(text: str) -> Score:
    edges = (text if len(text) <= 2 * EDGE else f"{text[:EDGE]}\n{text[-EDGE:]}").lower()
    words = set(_WORD.findall(edges))
    signs = {group.reason: group.points for group in _KEYWORDS if words & group.english or group.chinese.search(edges)}
    if "```" in edges:
        signs["code block"] = 10
    if len(text) > LONG:
        signs["long"] = 10
    elif len(edges.encode(errors="replace")) < SHORT:  # in bytes, as a Chinese character says about as much as three
        signs["short"] = -15
    value = min(DOUBT + sum(signs.values()), 100)
    return Score(value, tier_of(value), "heuristic", list(signs) or ["no clear sign"])
