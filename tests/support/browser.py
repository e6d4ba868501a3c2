"""A real Firefox, which can reach nothing but local files."""

import os

from selenium import webdriver

from support import tools


def firefox(refusing_port, width=1000):
    options = webdriver.FirefoxOptions()
    options.binary_location = str(tools.installed("browser") / "bin" / "FirefoxApp" / "firefox")
    options.add_argument("--headless")
    proxies = {f"network.proxy.{kind}": "127.0.0.1" for kind in ("http", "ssl")}
    proxies |= {f"network.proxy.{kind}_port": refusing_port for kind in ("http", "ssl")}
    no_other_way = {"network.proxy.type": 1, "network.proxy.failover_direct": False, "network.dns.disabled": True}
    for name, value in (proxies | no_other_way).items():
        options.set_preference(name, value)
    libraries = {"LD_LIBRARY_PATH": str(tools.installed("browser") / "lib")}
    service = webdriver.FirefoxService(tools.program("browser", "geckodriver"), env=os.environ | libraries)
    driver = webdriver.Firefox(options, service)
    driver.set_window_size(width, 900)
    return driver
