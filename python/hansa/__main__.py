from _hansa_command import main

main()
