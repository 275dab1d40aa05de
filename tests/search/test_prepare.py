import threading

from dpfci import search
from dpfci.data.database import Database
from dpfci.options import Options


def test_a_large_database_is_prepared_where_ctrl_c_can_be_heard(monkeypatch):
    database, threads, real = Database.from_rows([[1, 2], [1]]), [], search._search_of
    monkeypatch.setattr(search, "_LARGE", 3)
    monkeypatch.setattr(
        search, "_search_of", lambda *given: threads.append(threading.current_thread()) or real(*given)
    )
    assert search.prepare(database, Options()).width == 2
    assert threads[0] is not threading.current_thread()
