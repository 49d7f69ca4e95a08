"""Turning the user's options into stored results: plan, prepare, boot and check.

A point is one scenario with one family, one table size and one set of parameters. Its job is the
files and the steps that measure it, and a lab is a kernel that was booted to perform one job.
An engine boots labs, and either times their work or counts its instructions in an emulator.
A round boots each point once on each kernel.
"""
