"""For the API page: a function under `@metric` returns the value of its study, not the study."""

import griffe


class MetricReturns(griffe.Extension):
    def on_function_instance(self, *, func, **_):
        if any(x.callable_path.endswith(".metric") for x in func.decorators):
            func.returns = func.returns.slice
