import os
import shutil

from tests.conftest import missing


async def test_a_gateway_works_through_pgbouncer(world, postgres):
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin") or missing("PgBouncer")
    with postgres.pooled(postgres.new_database(), program) as url:
        world.env["HEADWAY_DATABASE_URL"] = url
        await (await world.start()).ask("Go")
        setting = "SHOW idle_in_transaction_session_timeout"
        assert world.store.run_here(lambda db: db.exec_driver_sql(setting).scalar()) == "5s"
        await world.stop()
