from contextlib import closing

import pytest

from tests.live.site import Site


@pytest.fixture
def site(tmp_path, kafka_address, redis_url):
    with closing(Site(tmp_path, kafka_address, redis_url)) as site:
        site.create_topics()
        yield site
