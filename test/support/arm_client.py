"""A plain ROS 2 program that tries to enable every arm that it can discover.

It waits for the arms in the namespaces given as arguments, and then 1.5 s for any others. It prints
the namespaces of the arms that responded, and stays in the graph until it is terminated.
"""

import json
import signal
import sys
import time

import rclpy
from rclpy.signals import SignalHandlerOptions
from std_srvs.srv import SetBool

SERVICE_SUFFIX = "/arm/enable"


def main(expected_namespaces):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("arm_client")
    for namespace in expected_namespaces:
        node.create_client(SetBool, namespace + SERVICE_SUFFIX).wait_for_service(60)
    time.sleep(1.5)
    responding_namespaces = []
    for service_name, _ in sorted(node.get_service_names_and_types()):
        if not service_name.endswith(SERVICE_SUFFIX):
            continue
        namespace = service_name.removesuffix(SERVICE_SUFFIX)
        timeout_s = 30 if namespace in expected_namespaces else 1
        client = node.create_client(SetBool, service_name)
        client.wait_for_service(timeout_s)
        future = client.call_async(SetBool.Request(data=True))
        rclpy.spin_until_future_complete(node, future, timeout_sec=timeout_s)
        if future.done():
            responding_namespaces.append(namespace)
    print(json.dumps(responding_namespaces), flush=True)
    while True:
        time.sleep(0.1)


if __name__ == "__main__":
    main(sys.argv[1:])
