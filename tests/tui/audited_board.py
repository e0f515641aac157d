"""Run the board, and append a line to the file `argv[1]` for each SQL statement, subprocess and data file opened.

A line is `KIND THREAD_NAME`, where the name is `loop` for a call from the event loop.
"""

import os
import sqlite3
import sys
import threading

from agent_inbox.__main__ import main


def install_hooks(descriptor):
    connect, data_directory = sqlite3.connect, f"{os.environ['XDG_DATA_HOME']}/agent-inbox/"

    def record_call(kind):
        running_loop = "asyncio" in sys.modules and sys.modules["asyncio"]._get_running_loop()
        os.write(descriptor, f"{kind} {'loop' if running_loop else threading.current_thread().name}\n".encode())

    def connect_with_trace(*arguments, **options):
        record_call("sql")
        connection = connect(*arguments, **options)
        connection.set_trace_callback(lambda sql: record_call("mark" if "INTO marks" in sql else "sql"))
        return connection

    def handle_audit_event(event, arguments):
        if event == "subprocess.Popen":
            record_call("subprocess")
        elif event == "open" and str(arguments[0]).startswith(data_directory):
            record_call("open")

    sqlite3.connect = connect_with_trace
    sys.addaudithook(handle_audit_event)


if __name__ == "__main__":
    install_hooks(os.open(sys.argv.pop(1), os.O_WRONLY | os.O_CREAT | os.O_APPEND))
    main()
