from setuptools import Extension, setup

import pysparsemm

setup(ext_modules=[Extension("diffusion", ["diffusion.pyx"], [pysparsemm.get_include()])])
