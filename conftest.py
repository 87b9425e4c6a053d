from hypothesis import HealthCheck, settings

# A first call compiles its kernels, which would trip any deadline.
settings.register_profile(
    "npsim",
    deadline=None,
    max_examples=25,
    derandomize=True,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile(
    "thorough", settings.get_profile("npsim"), max_examples=400, derandomize=False
)
settings.load_profile("npsim")
