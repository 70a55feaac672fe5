import aiohttp
import anthropic
import openai
import pytest

from proxy.simulator import Simulator


@pytest.fixture
def sim():
    return Simulator()


@pytest.fixture
async def url(sim):
    async with sim.serve() as url:
        yield url


@pytest.fixture
async def gpt(url):
    async with openai.AsyncOpenAI(base_url=url, api_key="key", max_retries=0) as client:
        yield client


@pytest.fixture
async def claude(url):
    async with anthropic.AsyncAnthropic(base_url=url.removesuffix("/v1"), api_key="key", max_retries=0) as client:
        yield client


@pytest.fixture
async def http(url):
    async with aiohttp.ClientSession(f"{url}/", headers={"anthropic-version": "2023-06-01"}) as session:
        yield session


@pytest.fixture
def post(http):
    async def post(path, headers=None, **body):
        async with http.post(path, json=body, headers=headers) as response:
            return await response.json()

    return post
