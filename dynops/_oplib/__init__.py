"""What dynops knows of single ops.

A *family* is a module in one of the folders here. It has all the requirements, rules and gradients of some ops, and is
loaded when one of them is first used. The examples stand beside it, and are loaded only when someone asks for one.
The files at this level are what the families are written with.
"""
