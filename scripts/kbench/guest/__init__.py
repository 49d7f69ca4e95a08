"""What runs inside a lab, the same on every engine. It performs the steps of a job.

It may run emulated, so it imports only the standard library, and little of that.
"""
