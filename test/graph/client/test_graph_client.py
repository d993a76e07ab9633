import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from pes_ros.errors import PesError
from pes_ros.ros.bringup.graph import GraphDescription
from pes_ros.ros.bringup.graph_runner import start_graph


@pytest.fixture
def client():
    with start_graph(GraphDescription(), separate_processes=False) as running_graph:
        yield running_graph.client


def test_keyboard_interrupt_is_deferred_until_the_callback_returns(client):
    completed_calls = []

    def raise_sigint():
        signal.raise_signal(signal.SIGINT)
        completed_calls.append(True)

    client.create_steady_timer(0.01, raise_sigint)
    with pytest.raises(KeyboardInterrupt):
        client.spin_for(5)
    assert completed_calls == [True]


def test_the_client_spins_from_another_thread_as_launch_pytest_requires(client):
    timer_calls = []
    client.create_steady_timer(0.01, lambda: timer_calls.append(True))
    with ThreadPoolExecutor() as pool:
        pool.submit(client.wait_until, lambda: timer_calls, "a timer call").result()
    assert timer_calls


def test_a_timeout_reports_the_condition_and_the_diagnostics(client):
    client.diagnostics["/pes/arm"] = {"message": "disabled"}
    with pytest.raises(PesError, match=r"after 0\.05 s waiting for the arm.*/pes/arm.*disabled"):
        client.wait_until(lambda: False, "the arm", 0.05)
